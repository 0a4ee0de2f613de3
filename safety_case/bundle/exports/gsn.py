"""`argument.gsn.yaml`: the argument as input for gsn2x, which tells elements by their ids."""

import json

from safety_case.assessment.records import Argument, Node
from safety_case.bundle.exports.escaping import INVISIBLE, one_line

_CAN_BE_DEVELOPED = ("goal", "strategy", "challenge")


def gsn_yaml(argument: Argument) -> str:
    # Each value is JSON, which is also YAML, and has the same bytes whatever library is installed.
    challenged = {node.challenges for node in argument.nodes}
    return "\n".join(
        f"{node.id}:\n"
        + "".join(
            f"  {key}: {json.dumps(value, ensure_ascii=False)}\n"
            for key, value in _attributes(node, node.id in challenged).items()
            if value
        )
        for node in argument.nodes
    )


def _attributes(node: Node, challenged: bool) -> dict[str, object]:
    # gsn2x makes a link of anything that looks like an address, `file://` included.
    text = one_line(node.text).replace("://", f":{INVISIBLE}//")
    return {
        # A drawing without our style sheet must not show a refuted goal like a supported one.
        "text": f"{text} ({node.state})" if node.state else text,
        "supportedBy": list(node.supported_by),
        "inContextOf": list(node.in_context_of),
        "challenges": node.challenges,
        "undeveloped": node.kind in _CAN_BE_DEVELOPED and not node.supported_by,
        # gsn2x refuses an element that is defeated by nothing.
        "defeated": node.state == "refuted" and challenged,
        "classes": [node.state] if node.state else None,
    }
