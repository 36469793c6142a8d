"""What pickles call the package's classes and functions, whichever file those are in.

A spec, exact posterior or scaler is pickled as its name and its state, and everything of the
package within that state by its name too. `_HOMES` says where each name is now. This module's own
path and the names in it are part of the saved format, and never change.
"""

import io
import pickle
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FunctionType, MethodType, ModuleType

_HOMES = {
    "": "ARIMA Coin DirichletCategorical GammaPoisson HMM HierarchicalBinomial HierarchicalNormal "
    "LinearGaussianSSM LinearRegression LocalLevel LogisticRegression Mixture NormalInverseGamma "
    "PPCA StateSpace Structural Tracking",
    "basis": "Gaussian Polynomial Sigmoid",
    "calibration": "BayesianTemperature",
    "components": "ARMA Cycle Level Regression Season Trend",
    "distributions": "HiddenMarkov LinearGaussian",
    "emissions": "Autoregressive Binomial Categorical Custom Exponential Gamma LogNormal MvNormal "
    "NegativeBinomial Normal Poisson Regression StudentT VonMises",
    "transitions": "Logistic",
    "_backend.priors": "Standard Wishart",
    "_backend.user_priors": "UserPrior",
    "_backend.started_priors": "PartialDirichletRV",
    "_checks.sbc.report": "Report",
    "_checks.verify.report": "Comparison Verification",
    "_core.categories.dirichlet": "DirichletRows",
    "_core.effects": "EffectsPosterior draw_with_effects",
    "_core.fingerprint": "Fingerprint",
    "_core.fitting": "Convergence",
    "_core.information.assessment": "Assessment",
    "_core.parameters": "Priors",
    "_core.posterior": "Answer ExactPosterior",
    "_core.quadrature": "_draw_from_grid _draw_one",
    "_core.reference.answer": "Reference draw_from_points",
    "_core.spec": "Spec",
    "_core.unknowns": "Unknowns",
    "_input.flips": "Flips",
    "_input.formulas.coding": "Coding",
    "_input.predictors": "Columns Predictors",
    "_runs.repeating": "Refits",
    "calibration._isotonic": "IsotonicScaler",
    "calibration._repair": "TemperatureScaler VectorScaler",
    "exact.autoregression": "StationaryRegion",
    "exact.counts.binomial": "BetaBinomial BinomialMixture",
    "exact.domains": "Covariances Interval",
    "exact.hmm.mixture_marginals": "Affine Blend Line Ranking Terms",
    "exact.hmm.simplex": "Simplex",
    "exact.importance.weighted": "Cloud Weighted",
    "exact.integrate.grid": "Grid _Lattice",
    "exact.integrate.modes": "Mode",
    "exact.integrate.multimodal": "JoinedGrids Partition",
    "exact.marginals": "Family GridMixture NormalMixture Stacked Tabulated TabulatedMixture",
    "exact.mixed.correlations": "Correlations",
    "exact.mixed.equations": "Equations",
    "exact.mixed.pattern": "Pattern",
    "exact.regression.least_squares": "Factor Weights",
    "exact.regression.logistic": "Table",
    "exact.regression.student": "StudentMixture",
    "models.conjugate.coin": "CoinPosterior draw_theta",
    "models.conjugate.dirichlet_categorical": "CategoricalPosterior draw_probs",
    "models.conjugate.gamma_poisson": "PoissonPosterior",
    "models.conjugate.hierarchies.groups": "BetaGroups NormalGroups",
    "models.conjugate.hierarchies.marginal": "GroupMarginals Nodes",
    "models.conjugate.normal_inverse_gamma": "NormalPosterior draw_mu_and_sd",
    "models.conjugate.normal_priors": "MeanGivenSd RootInverseGamma RootInverseGammaMarginal",
    "models.hmm.answer": "_Chart draw_from_chart",
    "models.hmm.emissions.regression": "RegressionInMixture",
    "models.hmm.enumeration": "Dirichlets draw_given_paths",
    "models.hmm.labels": "Key",
    "models.hmm.priors.arrays": "Ordered Wisharts",
    "models.hmm.priors.circle": "Circle",
    "models.hmm.priors.relative": "Relative",
    "models.hmm.priors.weights": "Standardized StandardizedNormal",
    "models.kalman._pymc.kalman_op": "LinearGaussianRV",
    "models.ppca._pymc.loadings_rv": "LoadingsRV",
    "models.ppca.loadings": "PrincipalLoadings",
    "models.regression._pymc.weights_rv": "_WeightMatrixRV _WeightsRV",
    "models.regression.base": "RegressionData",
    "models.regression.contrast_weights": "ContrastWeights",
    "models.regression.design": "ByTerm Design",
    "models.regression.formula.data": "FormulaData GroupEffects",
    "models.regression.formula.integrated": "Integrated",
    "models.regression.formula.scales": "GroupScales LKJ",
    "models.regression.gaussian_weights": "GaussianWeights",
    "models.regression.horseshoe": "HalfCauchy Horseshoe",
    "models.regression.conjugate_weights": "Conjugate",
    "models.regression.linear_posterior": "RegressionPosterior",
    "models.regression.logistic": "LogisticPosterior",
    "models.regression.logistic_target": "ClassificationData",
    "models.regression.student_noise": "StudentPosterior",
    "models.regression.temperature": "TemperaturePosterior",
    "models.state_space._pymc.state_arrays": "StateArrays",
    "models.state_space._pymc.state_graphs": "StateGraphs StateLaw",
    "models.state_space.methods": "Approximate",
    "models.structural.lag_priors": "UniformOverRegion",
}
_QUALIFIED = ("components",)  # whose names are stored with the module's, as others may share them
_HOME_OF = {
    f"{home}.{name}" if home in _QUALIFIED else name: home
    for home, names in _HOMES.items()
    for name in names.split()
} | {"formula.Regression": ""}

# Format 1 gave each class's path. These are its modules that are gone, and its changed names.
_OLD_MODULES = {
    "": "_refits _sbc _verify",
    "_sbc": "report",
    "distributions": "anchored array_priors contrast_weights gaussian_weights hidden_markov "
    "horseshoe kalman_op linear_gaussian loadings matrix_whitening principal_frame priors "
    "state_arrays state_graphs user_priors whitening",
    "exact": "binomial blends least_squares logistic modes multimodal quadrature simplex student",
    "models": "coin design discrete fingerprint fitting linear_gaussian_ssm linear_regression "
    "local_level logistic_posterior logistic_regression mixture parameters posterior "
    "regression_posterior spec state_methods student_noise temperature tracking",
    "models.discrete": "answer counts enumeration gaussians labels",
}
_OLD_NAMES = {
    "distributions.array_priors.Rows": "DirichletRows",
    "distributions.matrix_whitening._MatrixRV": "_WeightMatrixRV",
    "distributions.principal_frame._LoadingsRV": "LoadingsRV",
    "models.coin._draw": "draw_theta",
    "models.discrete.answer._draw": "draw_from_chart",
    "models.discrete.enumeration._draw": "draw_given_paths",
    "models.logistic_regression.LabelledRows": "ClassificationData",
    "models.regression.Rows": "RegressionData",
}


def find(name: str) -> type | FunctionType:
    """The class or function that pickles know by this name."""
    if name not in _HOME_OF:
        raise pickle.UnpicklingError(
            f"this pickle holds a {name}, which this version of bayesmodels lacks. Upgrade it"
        )
    home = import_module(f"bayesmodels.{_HOME_OF[name]}".rstrip("."))
    return getattr(home, name.rpartition(".")[2])


def name_of(value: object) -> str | None:
    """The name that `find` knows a class or function by, if any."""
    if not isinstance(value, type | FunctionType):
        return None
    if not str(value.__module__).startswith("bayesmodels."):
        return None
    names = [value.__name__, *(f"{home}.{value.__name__}" for home in (*_QUALIFIED, "formula"))]
    return next((name for name in names if name in _HOME_OF and find(name) is value), None)


class Stored:
    """A base for what users save with `pickle`. Its state may hold lambdas."""

    def __reduce__(self) -> tuple[Callable[..., "Stored"], tuple[str | type, bytes]]:
        import cloudpickle

        class ByName(cloudpickle.Pickler):
            def reducer_override(self, value: object) -> object:
                if isinstance(value, MethodType) and name_of(type(value.__self__)):
                    return getattr, (value.__self__, value.__name__)
                name = name_of(value)
                return (find, (name,)) if name else super().reducer_override(value)

        ByName(stream := io.BytesIO()).dump(self.__getstate__())
        return rebuild, (name_of(type(self)) or type(self), stream.getvalue())

    def __setstate__(self, state: bytes | dict[str, object]) -> None:
        self.__dict__.update(pickle.loads(state) if isinstance(state, bytes) else state)


def rebuild(kind: str | type, state: bytes) -> Stored:
    """What `Stored.__reduce__` took apart."""
    cls = find(kind) if isinstance(kind, str) else kind
    assert isinstance(cls, type)
    value: Stored = object.__new__(cls)
    value.__setstate__(state)
    return value


def old_name(module: str, name: str) -> type | FunctionType:
    """A module's `__getattr__`, for the names that format 1 had in it."""
    name = _OLD_NAMES.get(f"{module.removeprefix('bayesmodels.')}.{name}", name)
    if name not in _HOME_OF:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return find(name)


class _OldModules:
    """Imports the modules that format 1 names, as stand-ins that look names up in `_HOMES`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parent, _, last = name.removeprefix("bayesmodels.").rpartition(".")
        if name.startswith("bayesmodels.") and last in _OLD_MODULES.get(parent, "").split():
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(old_name, module.__name__)


sys.meta_path.append(_OldModules())
