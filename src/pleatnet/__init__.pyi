"""The public names. `__init__.py` imports each on its first use."""

from .auditing import audit as audit
from .certificate import Certificate as Certificate
from .certificate import certify as certify
from .certificate import proven_radius as proven_radius
from .classifier import PleatClassifier as PleatClassifier
from .errors import ConflictWarning as ConflictWarning
from .errors import PrecisionError as PrecisionError
from .errors import RadiusError as RadiusError
from .errors import RadiusWarning as RadiusWarning
from .explorer import explore as explore
from .exporters import export as export
from .lookup import CompressedTable as CompressedTable
from .lookup import LookupTable as LookupTable
from .lookup import compress as compress
from .lookup import read_lookup_table as read_lookup_table
from .model_file import load as load
from .model_file import save as save
from .network import Network as Network
from .patching import patch as patch
from .patching import restore_patch as restore_patch
from .tables import TableEncoder as TableEncoder
from .tables import read_table as read_table

__version__: str
