"""A stand-in for RandomizedSearchCV that learns from the candidates it has scored."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from optuna import Study, Trial, create_study
from optuna.samplers import RandomSampler
from optuna.trial import TrialState
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state

from shoal.errors import ShoalError
from shoal.optuna import SwarmSampler
from shoal.optuna.quiet import quiet_optuna
from shoal.sklearn.candidates import Candidates

ROUNDS = 25  # of learning from scores; a longer search fits several candidates at once


class SwarmSearchCV(BaseSearchCV):  # type: ignore[misc]
    """Takes the arguments of RandomizedSearchCV and has its attributes, `cv_results_` included.

    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = SwarmSearchCV(SVC(), {"C": loguniform(1e-3, 1e3)}, n_iter=12, random_state=0)
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.95)
    True

    `swarm` is "pso", "eoa" or "afsa". Unlike scikit-learn's searches, it honours `groups` when `cv` is
    a number or left out, so that no group is on both sides of a split.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        swarm: str = "pso",
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.swarm = swarm
        self.random_state = random_state
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, **params: Any) -> Self:
        """The splits are drawn once, so that every batch of candidates is scored on the same ones."""
        if self.n_iter < 1:
            raise ShoalError(f"n_iter must be at least 1, not {self.n_iter}.")
        given: Any = self.cv  # type: ignore[has-type]
        splitter = check_cv(given, y, classifier=is_classifier(self.estimator))
        if groups is not None and (given is None or isinstance(given, int | np.integer)):
            count = given or min(splitter.n_splits, len(np.unique(groups)))
            splitter = (StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold)(count)
        self.cv = list(splitter.split(X, y, groups))
        try:
            super().fit(X, y, **params)
        finally:
            self.cv = given
        return self

    def _run_search(self, evaluate_candidates: Callable[..., dict[str, Any]]) -> None:
        seed = int(check_random_state(self.random_state).randint(2**31))
        candidates = Candidates(self.param_distributions, seed)
        left = int(min(self.n_iter, candidates.count))
        size = population = min(8, max(3, left // 3))
        failed: list[dict[str, Any]] = []
        scored = False
        with quiet_optuna():
            sampler = SwarmSampler(self.swarm, seed, population=population, horizon=left)
            study = create_study(direction="maximize", sampler=sampler)
            asker = _Asker(study, candidates, seed)
            while batch := [asker.ask() for _ in range(min(size, left))]:
                left -= len(batch)
                size = max(1, self.n_iter // ROUNDS)  # whatever `n_jobs` is, or that would change the candidates
                try:
                    results = evaluate_candidates([*failed, *(params for _, params in batch)])
                except ValueError as error:
                    # scikit-learn refuses a batch in which every fit fails, so those are recorded with the next.
                    if "fits failed" not in str(error) or not (left or scored):
                        raise
                    failed += [params for _, params in batch]
                    scores = np.full(len(batch), np.nan)
                else:
                    failed, scored, scores = [], True, results[self._guide(results)][-len(batch) :]
                for (trial, _), score in zip(batch, scores, strict=True):
                    asker.tell(trial, score)
        if failed:
            warnings.warn(
                f"Every fit failed for {failed}; cv_results_ leaves them out.", FitFailedWarning, stacklevel=2
            )

    def _guide(self, results: dict[str, Any]) -> str:
        """The score that steers the swarm: the one that `refit` names, or else the first."""
        scores = [key for key in results if key.startswith("mean_test_")]
        return f"mean_test_{self.refit}" if f"mean_test_{self.refit}" in scores else scores[0]


class _Asker:
    """Offers no candidate twice. In place of a repeat it draws a new one at random."""

    def __init__(self, study: Study, candidates: Candidates, seed: int) -> None:
        self.study, self.candidates = study, candidates
        self._dice = create_study(sampler=RandomSampler(seed))
        self._first_with: dict[str, int] = {}

    def ask(self) -> tuple[Trial, dict[str, Any]]:
        trial = self.study.ask()
        params = self.candidates.suggest(trial)
        if (first := self._first_with.setdefault(repr(trial.params), trial.number)) == trial.number:
            return trial, params
        earlier = self.study.get_trials(deepcopy=False)[first]
        if earlier.state.is_finished():
            self.tell(trial, np.nan if earlier.value is None else earlier.value)
        while repr(trial.params) in self._first_with:
            trial = self._dice.ask()
            self.candidates.suggest(trial)
        self.study.enqueue_trial(trial.params)
        return self.ask()

    def tell(self, trial: Trial, score: float) -> None:
        if np.isfinite(score):
            self.study.tell(trial, float(score))
        else:
            self.study.tell(trial, state=TrialState.FAIL)
