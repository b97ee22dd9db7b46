"""The constructor that patched scikit-learn models pickled by version 0.3.0 refer to."""

from pleatnet.patching.branches.sklearn import create_patched_estimator

blank = create_patched_estimator
