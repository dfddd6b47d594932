"""The analysis as four functions, each from what the one before it made.

    counted = count(run)
    fitted = fit(run, counted)
    candidates = call(run, fitted)
    written = write(run, fitted, candidates)

Each keeps its work in the run's folder, under a key made of all that it depends on, and does nothing twice.
"""

from lowvaf.stages.calling import call
from lowvaf.stages.counting import Counted, count
from lowvaf.stages.fitting import Fitted, fit
from lowvaf.stages.writing import Written, write

__all__ = ["Counted", "Fitted", "Written", "call", "count", "fit", "write"]
