"""One function a figure: data in, Figure out. docs/report.md lists these names, which notebooks may use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["learned"],
    submod_attrs={
        "calls": ["candidates_figure", "concordance_figure", "pairs_figure"],
        "display": ["show"],
        "errors": ["context_figure", "site_rates_figure", "spectrum_figure"],
        "molecules": ["families_figure", "molecules_figure"],
        "style": ["BLUE", "GREEN", "GREY", "INK", "ORANGE", "PURPLE", "VERMILION", "new_figure", "styled"],
        "targets": ["depth_figure", "depth_map", "limit_map"],
    },
)
