"""Worked examples of everyday analysis, of which a small model is shown those that fit its task.

It knows the names of these methods and gets their code wrong, but it adapts an example well. All
are about the made-up table of `prompts.EXAMPLES`, and the tests run each of them.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Recipe:
    """Fits a task in which the pattern `cue` is found, if the module `needs` is installed."""

    question: str
    code: str
    cue: str
    needs: str = "pandas"


@dataclass(frozen=True, slots=True)
class Conversion:
    """Fits a task that has `cue` and names a text column whose values start like `sample`."""

    code: str
    sample: str
    cue: str


# Where the model has a wrong habit, it takes no notice of an example. A tip after the task helps.
TIPS = {r"population (standard dev|variance|std)": "For a population, pass ddof=0."}

_DATE = r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d\d"
_ARITHMETIC = r"\b(mean|average|median|sum|total|correlat|deviation|variance|convert)"
# The code must also work on a column that a failed attempt has converted already.
CONVERSIONS = (
    Conversion(
        "pd.to_datetime({column})",
        sample=_DATE,
        cue=r"\b(day|week|month|year|hour|duration|earliest|latest|first|last|when|how long)",
    ),
    Conversion(
        "pd.to_timedelta({column}).dt.total_seconds()",
        sample=r"\d+:\d\d:\d\d$",
        cue=rf"{_ARITHMETIC}|\bseconds",
    ),
    Conversion(
        r"{column}.astype(str).str.replace(',', '').str.extract(r'(-?[\d.]+)')[0].astype(float)",
        sample=rf"(?!{_DATE}|\d+(:| - )\d)[$€£]?-?\d",
        cue=_ARITHMETIC,
    ),
)

# The first that fit are taken, so the most particular come first.
RECIPES = (
    Recipe(
        "Fit a linear regression of the wait on distance and stops. Test it on 25% of the rows, "
        "with random state 1.\nPrint rmse, r_squared.",
        "rows = trips[['km', 'stops', 'Wait Time']].dropna()\n"
        "X_train, X_test, y_train, y_test = train_test_split(rows[['km', 'stops']], "
        "rows['Wait Time'], test_size=0.25, random_state=1)\n"
        "predicted = LinearRegression().fit(X_train, y_train).predict(X_test)\n"
        "print('rmse:', round(mean_squared_error(y_test, predicted) ** 0.5, 2))\n"
        "print('r_squared:', round(r2_score(y_test, predicted), 2))",
        cue=r"regression",
        needs="sklearn",
    ),
    Recipe(
        "Find the outliers of distance, with a z-score beyond 3. What is the mean without them?"
        "\nPrint n_outliers, mean_after.",
        "x = trips['km'].dropna()\n"
        "is_outlier = ((x - x.mean()) / x.std()).abs() > 3\n"
        "print('n_outliers:', is_outlier.sum())\n"
        "print('mean_after:', round(x[~is_outlier].mean(), 2))",
        cue=r"z.?score",
    ),
    Recipe(
        "Find the outliers of distance by the interquartile range (IQR). What is the mean once "
        "they are removed?\nPrint n_outliers, mean_after.",
        "x = trips['km'].dropna()\n"
        "q1, q3 = x.quantile([0.25, 0.75])\n"
        "outliers = x[(x < q1 - 1.5 * (q3 - q1)) | (x > q3 + 1.5 * (q3 - q1))]\n"
        "kept = x[~x.isin(outliers)]\n"
        "print('n_outliers:', len(outliers))\n"
        "print('mean_after:', round(kept.mean(), 2))",
        cue=r"\biqr\b|interquartile|^(?!.*z.?score).*(many|there( any)?|find( the)?) outliers",
    ),
    Recipe(
        "Is distance normally distributed, by the Shapiro-Wilk test at 0.05?"
        "\nPrint p_value, is_normal.",
        "statistic, p = stats.shapiro(trips['km'].dropna())\n"
        "print('p_value:', round(p, 4))\n"
        "print('is_normal:', p > 0.05)",
        cue=r"shapiro|normality|normally distributed|(follows?|to) a normal distribution",
        needs="scipy",
    ),
    Recipe(
        "Does the wait depend on the city, by a one-way ANOVA?\nPrint f_statistic, p_value.",
        "groups = [group.dropna() for _, group in trips.groupby('city')['Wait Time']]\n"
        "statistic, p = stats.f_oneway(*groups)\n"
        "print('f_statistic:', round(statistic, 2))\n"
        "print('p_value:', round(p, 4))",
        cue=r"anova|kruskal",
        needs="scipy",
    ),
    Recipe(
        "Are city and payment independent, by a chi-square test?\nPrint chi2, p_value.",
        "test = stats.chi2_contingency(pd.crosstab(trips['city'], trips['paid']))\n"
        "print('chi2:', round(test[0], 2))\n"
        "print('p_value:', round(test[1], 4))",
        cue=r"\bchi.?(2|squared?)",
        needs="scipy",
    ),
    Recipe(
        "Do waits differ between Oslo and Lima, by a t-test at 0.05?\nPrint p_value, differs.",
        "a = trips[trips['city'] == 'Oslo']['Wait Time'].dropna()\n"
        "b = trips[trips['city'] == 'Lima']['Wait Time'].dropna()\n"
        "statistic, p = stats.ttest_ind(a, b)\n"
        "print('p_value:', round(p, 4))\n"
        "print('differs:', p < 0.05)",
        cue=r"\bt.test|mann.whitney|two.sample|significant(ly)? differen",
        needs="scipy",
    ),
    Recipe(
        "Which column has the strongest correlation with the wait?\nPrint column, r.",
        "r = trips.corr(numeric_only=True)['Wait Time'].drop('Wait Time')\n"
        "best = r.abs().idxmax()\n"
        "print('column:', best)\n"
        "print('r:', round(r[best], 2))",
        cue=r"(strongest|highest|most( \w+ly)?) correlat",
    ),
    Recipe(
        "Find the Pearson correlation of distance and wait. Is it significant at 0.05?"
        "\nPrint r, p_value, verdict.",
        "rows = trips[['km', 'Wait Time']].dropna()\n"
        "r, p = stats.pearsonr(rows['km'], rows['Wait Time'])\n"
        "print('r:', round(r, 2))\n"
        "print('p_value:', round(p, 4))\n"
        "print('verdict:', 'significant' if p < 0.05 else 'not significant')",
        cue=r"correlat.*\bp.?value",
        needs="scipy",
    ),
    Recipe(
        "Give the skewness and kurtosis of distance.\nPrint skewness, kurtosis.",
        "print('skewness:', round(trips['km'].skew(), 2))\n"
        "print('kurtosis:', round(trips['km'].kurt(), 2))",
        cue=r"skew|kurtosis",
    ),
    Recipe(
        "Fill the missing waits with their median. What is the mean then?\nPrint mean_after.",
        "filled = trips['Wait Time'].fillna(trips['Wait Time'].median())\n"
        "print('mean_after:', round(filled.mean(), 2))",
        cue=r"\bimput|(fill|replac)\w* (\w+ ){0,3}(missing|null|nan)",
    ),
    Recipe(
        "How many waits are missing? Which column lacks the most values?"
        "\nPrint missing_waits, emptiest.",
        "missing = trips.isna().sum()\n"
        "print('missing_waits:', missing['Wait Time'])\n"
        "print('emptiest:', missing.idxmax())",
        cue=r"(many|number of|most|count( the)?|percentage of) (\w+ ){0,3}(missing|null|nan\b)",
    ),
    Recipe(
        "Add a column 'pace', the wait divided by the distance. What is its mean for cash trips?"
        "\nPrint cash_pace.",
        "trips['pace'] = trips['Wait Time'] / trips['km']\n"
        "print('cash_pace:', round(trips[trips['paid'] == 'cash']['pace'].mean(), 2))",
        cue=r"new (feature|column|variable)|(add|create|generate) a (feature|column)",
    ),
    Recipe(
        "Of the trips paid by card, which city has the highest average wait?\nPrint city.",
        "rows = trips[trips['paid'] == 'card']\n"
        "print('city:', rows.groupby('city')['Wait Time'].mean().idxmax())",
        cue=r"(highest|lowest|largest|smallest|greatest|maximum|minimum) (average|mean|total)",
    ),
    Recipe(
        "Which driver had the highest wait?\nPrint driver.",
        "print('driver:', trips.loc[trips['Wait Time'].idxmax(), 'driver'])",
        cue=r"(ha[sd]|have|with) the (highest|lowest|largest|smallest|greatest|maximum|minimum) "
        r"(?!average|mean|total)",
    ),
    Recipe(
        "Which city is the most common, and how many different drivers are there?"
        "\nPrint top_city, n_drivers.",
        "print('top_city:', trips['city'].value_counts().idxmax())\n"
        "print('n_drivers:', trips['driver'].nunique())",
        cue=r"most (common|frequent)|(many|number of) (unique|distinct|different)",
    ),
    Recipe(
        "What percentage of the trips are longer than 5 km?\nPrint percent_long.",
        "print('percent_long:', round(100 * (trips['km'] > 5).mean(), 2))",
        cue=r"(what|the) (percent(age)?|proportion|share) of",
    ),
)
