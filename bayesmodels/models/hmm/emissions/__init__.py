"""The distribution of an observation given its hidden state, one module for each.

A new one subclasses `common.base.Emission`, as `log_normal` does.
"""
