"""The bytes of a bundle's files, but for its scores. They depend on the bundle alone."""

from safety_case.bundle.exports.gsn import gsn_yaml
from safety_case.bundle.exports.junit import junit_xml
from safety_case.bundle.exports.spreadsheet import metrics_csv
from safety_case.bundle.exports.summary import summary_markdown
from safety_case.bundle.format import layout, strict_json
from safety_case.bundle.format.index import index_of
from safety_case.bundle.format.strict_json import Json
from safety_case.bundle.records import FORMAT, Bundle
from safety_case.scoring.records import Evidence


def files_of(bundle: Bundle) -> dict[str, bytes]:
    index, attachments = index_of(bundle)
    return {
        **attachments,
        layout.CASE: bundle.case.source,
        layout.INDEX: strict_json.dump(
            strict_json.encode(index, {Evidence: lambda _: layout.BASELINE})
        ),
        layout.ARGUMENT: strict_json.dump(
            {"format": FORMAT, **strict_json.encode(bundle.argument)}
        ),
        layout.GSN: gsn_yaml(bundle.argument).encode(),
        layout.METRICS: metrics_csv(bundle.assessment.measurements).encode(),
        layout.JUNIT: junit_xml(bundle).encode(),
        layout.SUMMARY: summary_markdown(bundle).encode(),
        layout.RESULTS: strict_json.dump(results_of(bundle)),
    }


def results_of(bundle: Bundle) -> dict[str, Json]:
    return {
        "format": FORMAT,
        "case": bundle.case.name,
        "title": bundle.case.title,
        "run": bundle.run,
        "date": bundle.facts.date.isoformat(),
        **strict_json.encode(bundle.assessment),
    }
