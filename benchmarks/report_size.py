"""Times the report of a study as large as the paper's, and measures its PDF.

    python benchmarks/report_size.py [--output DIR] [--samples N]

4 models x 21 checkpoints x 3 supervisors x 3 outlier sets x 5 requirements, on synthetic scores.
Exits 1 if the report takes a minute, reaches 10 MB, or has over 30 pages before the appendices.
"""

import argparse
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

from pypdf import PdfReader

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from safety_case.report.rendering import render
from tests.report.bundles import bundle_of, case_of, evidence_of

CHECKS = ("auroc >= 0.8", "fpr95 <= 0.6", "cbpl >= 0.3", "cov10 >= 0.4", "miss_rate <= 0.6")


def paper_study(samples):
    case = case_of(
        models=("densenet121", "vgg16", "wrn-28-10", "wrn-40-10"),
        supervisors=("odin", "openmax", "baseline"),
        datasets=("tiny_imagenet", "svhn", "fake_data"),
        requirements=[
            {"id": f"SR-{n}", "check": check, "mitigates": ["H-1"]}
            for n, check in enumerate(CHECKS, start=1)
        ],
    )
    return bundle_of(case, evidence_of(case, checkpoints=21, samples=samples))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, help="keep the report in this folder")
    parser.add_argument("--samples", type=int, default=1000, help="in each data set")
    arguments = parser.parse_args()
    bundle = paper_study(arguments.samples)
    with tempfile.TemporaryDirectory() as scratch:
        started, cpu_started = time.perf_counter(), time.process_time()
        rendered = render(bundle, arguments.output or Path(scratch))
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
        if rendered.pdf is None:
            sys.exit(rendered.problem)
        megabytes = rendered.pdf.stat().st_size / 1e6
        reader = PdfReader(rendered.pdf)
        # The page on which the appendices begin counts too.
        body = reader.get_destination_page_number(reader.named_destinations["standard"]) + 1
        pages = len(reader.pages)
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"{len(bundle.assessment.checks):,} checks, {len(bundle.assessment.findings)} findings")
    print(f"time   {seconds:.1f} s ({cpu:.1f} s of CPU); target: under 60")
    print(f"size   {megabytes:.2f} MB; target: under 10")
    print(f"pages  {body} before the appendices, {pages} in all; target: at most 30")
    return int(seconds >= 60 or megabytes >= 10 or body > 30)


if __name__ == "__main__":
    sys.exit(main())
