from sdfgjit.ops.definition import Extension as Extension  # TRANSITION
from sdfgjit.ops.definition import definition_name as definition_name
