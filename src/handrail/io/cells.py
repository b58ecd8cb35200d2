"""What the readers of tables agree on."""

import re

FAILED = re.compile(r"#(N/[AD]|NV\b|[¡¿]?[A-Z/0]+[!?])")
"""A spreadsheet's error, which is no comment."""
