"""The distribution of an observation given its hidden state, one module for each.

A new one subclasses `base.Emission`, or `compiled.CompiledEmission` if it has kernels.
"""
