"""Classes under the names that pickles from version 0.3.0 use. Only pickle imports this module."""

from pleatnet.network import branched, imported

Imported = imported.Imported
_Branched = branched.BranchedNetwork
_NetworkHost = imported.NetworkHost
