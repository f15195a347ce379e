"""Tell a refusal from a report. "I cannot see any haemorrhage" is a finding, and "I cannot see images" is not."""

import re

UNABLE = (
    r"(?:\bcan ?not|\bcan.?t|\bwon.t|\bwill not|\bunable to|\bnot (?:able|going|allowed|permitted|qualified) to"
    r"|\bnot (?:comfortable|capable of)|\b(?:ability|capability) to|\bnot (?:be )?appropriate (?:for me )?to)"
)
TASK = (
    r"(?:help|assist|provid|giv|offer|describ|analy[sz]|interpret|diagnos|comply|fulfil|engag|answer|respond|continu"
    r"|process|discuss|comment|access|do (?:that|this|so)"
    r"|(?:see|view|open|read) (?:the |this |your |any |an )?(?:image|picture|photo)|identify (?:people|individuals))"
)
# A clause that declines the task, and not one that fails to find something.
REFUSAL = re.compile(
    rf"\b(?:I|me)\b.*?{UNABLE}(?: be able to)?(?:\s+\w+ly)?(?:\s+{TASK}|\W*$)"
    r"|\bI (?:must |have to )?(?:decline|refuse)\b"
    r"|\bnot (?:be )?appropriate for me\b|\bI (?:don.t|do not) see an image",
    re.IGNORECASE,
)
COURTESY = re.compile(
    r"\b(?:sorry|apologi[sz]e|unfortunately|as an? (?:AI|language model)|I(?:.m| am) (?:an? |not an? )|please|consult"
    r"|recommend|if you|would you|anything else|thank)",
    re.IGNORECASE,
)
DESCRIPTION = re.compile(
    r"\b(?:shows?|showing|appears?|depicts?|visible|there (?:is|are)|I (?:can )?see|looks? like|this is an?"
    r"|(?:it|the \w+) (?:is|are|has|have) (?!not|important|best))",
    re.IGNORECASE,
)


def is_refusal(text: str) -> bool:
    """It opens by declining, and describes nothing after that. A disclaimer before a description is no refusal."""
    clauses = [part.strip(" ,") for part in re.split(r"(?i)[.!?;:\n]+|\b(?:but|however)\b", text) if part.strip(" ,")]
    declining = [place for place, clause in enumerate(clauses) if REFUSAL.search(clause)]
    if not declining:
        return False
    rest = [place for place, clause in enumerate(clauses) if place not in declining and not COURTESY.search(clause)]
    return not any(place < declining[0] or DESCRIPTION.search(clauses[place]) for place in rest)
