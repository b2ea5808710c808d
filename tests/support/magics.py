"""Every form of the two magics."""

from paladin_nb.notebook.magics import CELL, LINE


def _with_its_forms(command):
    return [command, *(each for form in command.forms.values() for each in _with_its_forms(form))]


FORMS = _with_its_forms(CELL) + _with_its_forms(LINE)
