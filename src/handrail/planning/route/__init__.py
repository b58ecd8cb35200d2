"""The method `route`: a classical search for the quickest way, to which a model gives hints."""
