"""Track a study's trimming rule, and which rule each of its results was made with."""

from collections.abc import Mapping
from typing import Any

from sbcvirt.analysis.trimming import Trim, fingerprint, name_of, parse_rule
from sbcvirt.study import parameters
from sbcvirt.support.errors import SbcvirtError


class RuleInUse:
    def __init__(self, given: Trim) -> None:
        self._given = given
        self._made_with: dict[str, object] = {}

    def among(self, variables: Mapping[str, Any]) -> Trim:
        """The notebook's variable `trim` overrides the rule that the study was made with."""
        rule: Trim = parameters.of_study(variables).get("trim", self._given)
        parse_rule(rule)
        return rule

    def note(self, result: str, rule: Trim, own: Trim | None = None) -> None:
        """A result that has its `own` rule does not depend on the study's."""
        self._made_with.pop(result, None)
        if not own:
            self._made_with[result] = fingerprint(rule)

    def refuse_others(self, rule: Trim) -> None:
        now = fingerprint(rule)
        if earlier := [result for result, then in self._made_with.items() if then != now]:
            raise SbcvirtError(
                f"trim is now {name_of(rule)}, but {len(earlier)} results were made with another rule, "
                f"such as {earlier[0]}. Run all cells again. That repeats no measurement."
            )
