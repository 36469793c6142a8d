"""Small real data sets. Each function's docstring credits its source and gives its licence."""

from importlib import resources

import pandas as pd

__all__ = [
    "air_passengers",
    "earthquakes",
    "election",
    "gnp",
    "grunfeld",
    "longley",
    "nile",
    "stack_loss",
]


def _read(name: str) -> pd.DataFrame:
    with resources.files(__name__).joinpath(f"{name}.csv").open() as file:
        return pd.read_csv(file)


def nile() -> pd.Series:
    """The Nile's yearly flow at Aswan, 1871 to 1970, in 10⁸ m³, indexed by year.

    Cobb (1978), Biometrika 65, 243–251. Public domain; as shipped by statsmodels.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.nile().loc[1871:1873].tolist()
    [1120.0, 1160.0, 963.0]
    """
    return _read("nile").set_index("year")["flow"].astype(float)


def air_passengers() -> pd.Series:
    """International airline passengers, in thousands, for each month from 1949 to 1960.

    Series G of Box and Jenkins (1970), Time Series Analysis: Forecasting and Control. As shipped
    by statsmodels, under its BSD licence.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.air_passengers().loc["1949-01":"1949-03"].tolist()
    [112.0, 118.0, 132.0]
    """
    table = _read("air_passengers")
    months = pd.DatetimeIndex(table["month"], freq="MS")
    return table["passengers"].set_axis(months).astype(float)


def longley() -> pd.DataFrame:
    """US employment (`employed`) and six nearly collinear predictors of it, 1947 to 1962.

    Longley (1967), Journal of the American Statistical Association 62, 819–841. Public domain;
    as shipped by statsmodels.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.longley().shape
    (16, 7)
    """
    return _read("longley").astype(float)


def stack_loss() -> pd.DataFrame:
    """21 days of a plant that oxidises ammonia: its `loss`, in tenths of a percent, and 3 settings.

    Brownlee (1965), Statistical Theory and Methodology in Science and Engineering. Public domain;
    as shipped by statsmodels.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.stack_loss().shape
    (21, 4)
    """
    return _read("stack_loss").astype(float)


def election() -> pd.DataFrame:
    """944 US voters in 1996, and whether each expected to vote for Dole (`dole`) or Clinton.

    `own_position`, `clinton_position` and `dole_position` are where the voter placed each, from 1
    (extremely liberal) to 7 (extremely conservative). `party` runs from 0 (strong Democrat) to 6
    (strong Republican); `education` (1 to 7) and `income` (1 to 24) are bands; `age` is in years
    and `tv_news` in times a week.

    American National Election Studies, 1996. Public domain; as shipped by statsmodels.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.election()["dole"].value_counts().to_dict()
    {0: 551, 1: 393}
    """
    return _read("election")


def earthquakes() -> pd.Series:
    """The number of earthquakes of magnitude 7 or more in the world, 1900 to 2006, by year.

    US Geological Survey. Public domain; as shipped in hmmlearn's examples.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.earthquakes().loc[1900:1902].tolist()
    [13, 14, 8]
    """
    return _read("earthquakes").set_index("year")["count"]


def gnp() -> pd.DataFrame:
    """The `growth` of US real GNP, in percent, for each quarter from 1951 to 1984.

    `recession` is 1 in the quarters that the National Bureau of Economic Research counts as one.

    Hamilton (1989), Econometrica 57, 357–384, from US government statistics. As shipped by
    statsmodels, under its BSD licence.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.gnp().loc["1958Q1"].round(2).to_dict()
    {'growth': -2.05, 'recession': 1.0}
    """
    table = _read("gnp")
    return table.set_index(pd.PeriodIndex(table.pop("quarter"), freq="Q"))


def grunfeld() -> pd.DataFrame:
    """Gross investment of 11 US firms, in millions of 1947 dollars: a column each, 1935 to 1954.

    Grunfeld (1958), as restored by Kleiber and Zeileis. Public domain; as shipped by statsmodels.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.datasets.grunfeld().shape
    (20, 11)
    """
    return _read("grunfeld").pivot(index="year", columns="firm", values="invest")
