"""Where the checkout and the programs under test are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("CHARGEONCE_TEST_BUILD", ROOT / "build")).resolve()
CHARGEONCE = BUILD / "chargeonce"
STUB = BUILD / "chargeonce-stub"
