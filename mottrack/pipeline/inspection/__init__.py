"""`inspect`: embedders without a tracker."""
