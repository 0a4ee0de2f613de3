"""From a bundle to `report.html` and `report.pdf`."""

from dataclasses import dataclass
from pathlib import Path

from safety_case.bundle.records import Bundle
from safety_case.errors import BundleError, InputError, os_errors
from safety_case.files import write_whole
from safety_case.phrases import listed
from safety_case.progress import stage
from safety_case.report.printing import NoPrinterError, print_pdf
from safety_case.report.templating import fill, read_templates
from safety_case.report.views.document import Report


@dataclass(frozen=True)
class Rendered:
    html: Path
    pdf: Path | None
    problem: str | None
    """What the user should mend: why there is no PDF, or what the report had to leave out."""


@stage("Rendering the report")
def render(bundle: Bundle, folder: Path, *, templates: Path | None = None) -> Rendered:
    """Write the report into `folder`. Files in `templates` win over the bundle's own."""
    overrides = bundle.templates | (read_templates(templates) if templates else {})
    report = Report(bundle)
    problems = []
    if bundle.logo and not report.logo:
        problems.append(
            f"The logo {bundle.logo[0]} is left out: it is not a PNG, JPEG, GIF, WebP or SVG image."
        )
    try:
        html = fill(report, overrides)
    except InputError as error:
        # A slip in a template must not cost a gate run its evidence.
        if templates or not overrides:
            raise
        html = fill(report, {})
        problems.append(f"{error}\nThe report was laid out with the built-in templates instead.")

    html_path, pdf_path = folder / "report.html", folder / "report.pdf"
    _write(html_path, html.encode())
    try:
        printed = print_pdf(html)
    except NoPrinterError as error:
        # An earlier PDF would be taken for the twin of this HTML.
        pdf_path.unlink(missing_ok=True)
        return Rendered(html_path, None, "\n".join([*problems, str(error)]))
    _write(pdf_path, printed.pdf)
    problems += [
        f"The report leaves out {address}: only files in the templates folder are loaded."
        for address in printed.refused
    ]
    if printed.unprintable:
        codes = listed((f"U+{ord(character):04X}" for character in printed.unprintable), most=3)
        problems.append(
            f"No font on this machine has {codes}, so the PDF shows boxes there. Install one that "
            "does, such as Noto, and run `safety-case report BUNDLE --output DIR`."
        )
    return Rendered(html_path, pdf_path, "\n".join(problems) or None)


def _write(path: Path, content: bytes) -> None:
    with os_errors(
        BundleError, f"{path}: cannot be written", "Free space or choose another folder."
    ):
        write_whole(path, content)
