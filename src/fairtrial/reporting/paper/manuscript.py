"""The prose, tables and figures as one document: for LaTeX, and for Word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fairtrial.reporting.paper.formats import Table, as_rtf, latex_text, rtf_document, rtf_paragraph
from fairtrial.reporting.paper.references import Citations, bibtex
from fairtrial.training.description import Reference

Sections = Mapping[str, list[str]]  # the paragraphs under each heading
MAIN_TABLES = ("cohort", "results", "claims", "findings", "groups")  # the others are for a supplement
PREAMBLE = r"""% Compile with pdflatex, bibtex, and pdflatex twice.
% Names outside the Latin alphabet need xelatex, and a font that has them.
% For a journal or for MICCAI, put its class in place of article.
\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{array,booktabs,graphicx,longtable}
\begin{document}
\emergencystretch 3em
"""


def as_plain_text(sections: Sections, references: Sequence[Reference]) -> str:
    citations = Citations(references)
    parts = [f"{heading}\n" + "\n\n".join(map(citations.numbered, own)) for heading, own in sections.items()]
    parts += ["\n".join(["References", *citations.listed()])] if citations.cited else []
    return "\n\n".join(parts) + "\n"


@dataclass(frozen=True)
class Manuscript:
    title: str
    chapters: Mapping[str, Sections]
    tables: Mapping[str, Table]  # by the name of its file
    captions: Mapping[str, str]  # of the figures, likewise
    references: Sequence[Reference]  # beside the general ones

    def as_latex(self) -> tuple[str, str]:
        """The document, and its bibliography."""
        citations = Citations(self.references)
        parts = [PREAMBLE + f"\\title{{{latex_text(self.title)}}}\n\\author{{}}\n\\maketitle"]
        for chapter, sections in self.chapters.items():
            parts.append(f"\\section{{{chapter}}}")
            for heading, paragraphs in sections.items():
                cited = [citations.within(text, latex_text, lambda one: f"~\\cite{{{one.key}}}") for text in paragraphs]
                parts.append(f"\\paragraph{{{heading}.}}\n" + "\n\n".join(cited))
        parts += self._floats()
        parts.append("\\clearpage\n\\bibliographystyle{unsrt}\n\\bibliography{references}\n\\end{document}\n")
        return "\n\n".join(parts), bibtex(citations.cited)

    def _floats(self) -> Iterator[str]:
        for name, table in self.tables.items():
            if name in MAIN_TABLES and not table.is_long:
                caption = f"\\caption{{{latex_text(table.caption)}}}\\label{{tab:{name}}}"
                yield f"\\begin{{table}}\n{caption}\n\\input{{{name}.tex}}\n\\end{{table}}"
            else:
                yield f"% For a supplement: \\input{{{name}.tex}}"
        for name, caption in self.captions.items():
            picture = f"\\includegraphics[width=\\linewidth,height=0.8\\textheight,keepaspectratio]{{{name}.pdf}}"
            legend = f"\\caption{{{latex_text(caption)}}}\\label{{fig:{name}}}"
            yield f"\\begin{{figure}}\n\\centering\n{picture}\n{legend}\n\\end{{figure}}"

    def as_rtf(self) -> str:
        """With every table. Journals take figures as files of their own, so it has only their legends."""
        citations, parts = Citations(self.references), [rtf_paragraph("", self.title, 16)]
        for chapter, sections in self.chapters.items():
            parts.append(rtf_paragraph("", chapter, 13))
            for heading, (first, *others) in sections.items():
                parts.append(rtf_paragraph(citations.numbered(first), f"{heading}."))
                parts += [rtf_paragraph(citations.numbered(text)) for text in others]
        parts += [rtf_paragraph("", "References", 13), *map(rtf_paragraph, citations.listed())]
        parts.append(rtf_paragraph("", "Figure legends", 13))
        for place, (name, caption) in enumerate(self.captions.items(), 1):
            parts.append(rtf_paragraph(caption, f"Figure {place} ({name}.svg)."))
        parts += [as_rtf(table, f"Table {place}.") for place, table in enumerate(self.tables.values(), 1)]
        return rtf_document(parts)
