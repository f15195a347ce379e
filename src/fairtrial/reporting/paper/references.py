"""The literature that a manuscript cites. Each work is cited where its phrase first occurs."""

import re
from collections.abc import Callable, Iterable

from fairtrial.training.description import Reference

# fmt: off
REFERENCES = (
    Reference("field2007", "bootstrap resamples", "Field, C. A. and Welsh, A. H.", "Bootstrapping clustered data",
              "Journal of the Royal Statistical Society, Series B", 2007, "69", "369-390"),
    Reference("holm1979", "Holm's (correction|method)", "Holm, S.",
              "A simple sequentially rejective multiple test procedure",
              "Scandinavian Journal of Statistics", 1979, "6", "65-70"),
    Reference("berger1982", "intersection-union test", "Berger, R. L.",
              "Multiparameter hypothesis testing and acceptance sampling", "Technometrics", 1982, "24", "295-300"),
    Reference("schuirmann1987", "margins one-sidedly", "Schuirmann, D. J.",
              "A comparison of the two one-sided tests procedure and the power approach for assessing the equivalence "
              "of average bioavailability", "Journal of Pharmacokinetics and Biopharmaceutics", 1987, "15", "657-680"),
    Reference("nadeau2003", "Folds share training cases", "Nadeau, C. and Bengio, Y.",
              "Inference for the generalization error", "Machine Learning", 2003, "52", "239-281"),
    Reference("vickers2006", "decision curves", "Vickers, A. J. and Elkin, E. B.",
              "Decision curve analysis: a novel method for evaluating prediction models",
              "Medical Decision Making", 2006, "26", "565-574"),
    Reference("borkan2019", "AUC of (positives|negatives)",
              "Borkan, D. and Dixon, L. and Sorensen, J. and Thain, N. and Vasserman, L.",
              "Nuanced metrics for measuring unintended bias with real data for text classification",
              "arXiv:1903.04561", 2019),
    Reference("cohen1968", "weighted kappa", "Cohen, J.",
              "Weighted kappa: nominal scale agreement provision for scaled disagreement or partial credit",
              "Psychological Bulletin", 1968, "70", "213-220"),
    Reference("mogstad2024", "A rank's interval", "Mogstad, M. and Romano, J. P. and Shaikh, A. M. and Wilhelm, D.",
              "Inference for ranks with applications to mobility across neighbourhoods and academic achievement across "
              "countries", "Review of Economic Studies", 2024, "91", "476-518"),
    Reference("sagawa2019", r"\(GroupDRO\)", "Sagawa, S. and Koh, P. W. and Hashimoto, T. B. and Liang, P.",
              "Distributionally robust neural networks for group shifts: on the importance of regularization for "
              "worst-case generalization", "arXiv:1911.08731", 2019),
    Reference("kirichenko2022", r"\(DFR\)", "Kirichenko, P. and Izmailov, P. and Wilson, A. G.",
              "Last layer re-training is sufficient for robustness to spurious correlations", "arXiv:2204.02937", 2022),
)
# fmt: on


class Citations:
    """Those of one document, in the order in which it cites them."""

    def __init__(self, of_study: Iterable[Reference] = ()) -> None:
        self.known = (*REFERENCES, *of_study)
        self.cited: list[Reference] = []

    def numbered(self, text: str) -> str:
        return self.within(text, str, lambda reference: f" [{self.cited.index(reference) + 1}]")

    def within(self, text: str, escape: Callable[[str], str], mark: Callable[[Reference], str]) -> str:
        """The escaped text, with a `mark` after each phrase whose work has not been cited yet."""
        found = [(match.end(), one) for one in self.known if (match := re.search(one.phrase, text))]
        pieces, start = [], 0
        for end, reference in sorted(pair for pair in found if pair[1] not in self.cited):
            self.cited.append(reference)
            pieces += [escape(text[start:end]), mark(reference)]
            start = end
        return "".join([*pieces, escape(text[start:])])

    def listed(self) -> list[str]:
        return [f"[{place}] {_as_text(one)}" for place, one in enumerate(self.cited, 1)]


def _as_text(work: Reference) -> str:
    authors = work.authors.replace(",", "").replace(" and ", ", ").removesuffix(".")
    place = f";{work.volume}:{work.pages}" if work.volume else ""
    return ". ".join(filter(None, [authors, work.title, work.journal, f"{work.year}{place}."]))


def bibtex(references: Iterable[Reference]) -> str:
    entries = []
    for work in references:
        fields = {"author": work.authors, "title": f"{{{work.title}}}", "journal": work.journal, "year": work.year}
        fields |= {"volume": work.volume, "pages": work.pages.replace("-", "--")}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        entries.append(f"@article{{{work.key},\n{lines}}}\n")
    return "\n".join(entries)
