"""Executing a small notebook with no kernel, for the tests of what reads one."""

from unittest.mock import patch

import jupytext
import nbformat

from circuitbook.notebook import cell_outputs
from circuitbook.publish.execute import tidy
from circuitbook.publish.parameters import set_parameters


def executed(source, **parameters):
    notebook, variables, shown = jupytext.reads(source, "py:percent"), {}, []
    set_parameters(notebook, parameters, is_chapter=False)
    with patch.object(cell_outputs, "display", shown.append):
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            exec(cell.source, variables)
            cell.outputs = [
                nbformat.v4.new_output("display_data", each.forms, metadata=each.metadata or {})
                for each in shown
            ]
            shown.clear()
    tidy(notebook)
    return notebook


CHAPTER = """\
# %% [markdown]
# # Ablating
#
# *A paper*, §1
#
# **Is it needed?** See [the probes](probes.ipynb), and $B^D$.
#
# More words.

# %% tags=["parameters"]
scale = "laptop"
seeds = None
group = "digits/companion"
show_seeds = True

# %%
import pandas as pd
from circuitbook import notebook as nb
from circuitbook.notebook import style

nb.start(globals(), "digits/ablation")

# %%
import circuitbook

loaded = circuitbook.load("digits/companion")
nb.figure("first", style.panels()[0], pd.DataFrame({"x": [1]}), "A diagram.")
nb.figure("second", style.panels()[0], pd.DataFrame({"x": [2]}), "The result.", main=True)

# %%
nb.score("D11", loaded, accuracy=0.3)

# %%
nb.answer(nb.holds("D11"), "Yes, it is.", "No.", "It falls to 0.3.")
"""
"""A stand-in for `digits/ablation`, which measures nothing."""
