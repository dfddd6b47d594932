"""The parts of a report. docs/report.md lists these names, which notebooks may use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "evidence": ["evidence_section"],
        "limits": ["limit_lookup"],
        "overview": ["files", "filters_table", "heading", "methods", "truth_table"],
        "patients": ["contamination_table", "courses_table", "identity_table", "residual_table"],
        "summaries": ["limits_by_position"],
        "tables": [
            "calls_table",
            "coverage_table",
            "known_summary",
            "known_table",
            "molecules_table",
            "pairs_table",
            "rejected_table",
            "replicates_table",
            "samples_table",
            "sheet_table",
            "table",
        ],
        "warnings": ["call_warnings", "coverage_warnings", "error_warnings"],
    },
)
