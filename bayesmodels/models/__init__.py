"""The specs: immutable descriptions of models, with the verbs that they share."""
