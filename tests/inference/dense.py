"""Slow standard errors from n-by-n matrices and real refits, to test the fast ones against."""

import numpy as np
import pandas as pd
from scipy import linalg, stats


def dummies(frame, effect):
    codes = frame.groupby(effect.split(":")).ngroup()
    return pd.get_dummies(codes).to_numpy(float)


def inverse_power(matrix, power):
    values, vectors = np.linalg.eigh(matrix)
    real = values > 1e-9
    return vectors[:, real] * values[real] ** -power @ vectors[:, real].T


class Dense:
    """Least squares of ``y`` on ``names``, an intercept and every dummy; ``a'y`` is the estimate.

    ``instruments`` stand in for the first of ``names``.
    """

    def __init__(self, frame, names, effects=(), weights=None, instruments=()):
        self.frame, n = frame, len(frame)
        root = np.sqrt(frame[weights].to_numpy())[:, None] if weights else np.ones((n, 1))
        self.root = root
        others = np.hstack([np.ones((n, 1)), *(dummies(frame, f) for f in effects)])
        self.x = x = np.hstack([frame[names].to_numpy(float) * root, linalg.orth(others * root)])
        self.y, self.k = frame.y.to_numpy() * root[:, 0], len(names)
        if instruments:
            z = linalg.orth(np.hstack([frame[instruments].to_numpy() * root, x[:, 1:]]))
            x = z @ (z.T @ x)
        inverse = np.linalg.pinv(x)
        self.a, self.params = inverse[: self.k].T, inverse[: self.k] @ self.y
        self.resid, self.m = self.y - self.x @ (inverse @ self.y), np.eye(n) - x @ inverse

    def units(self, cluster):
        if cluster is None:
            return list(np.arange(len(self.y))[:, None])
        return list(self.frame.groupby(cluster).indices.values())

    def deletions(self, cluster=None):
        """How the estimates move when each row or cluster is left out and the rest are refitted."""
        rests = (np.delete(np.arange(len(self.y)), unit) for unit in self.units(cluster))
        fits = [np.linalg.lstsq(self.x[rest], self.y[rest], rcond=1e-10)[0] for rest in rests]
        return np.array(fits)[:, : self.k] - self.params

    def corrected(self, a, cluster, power):
        """``u[i, g, j]``: for estimate ``j``, unit ``g``'s corrected weight on row ``i``."""
        units = self.units(cluster)
        u = np.zeros((len(a), len(units), a.shape[1]))
        for g, unit in enumerate(units):
            u[unit, g] = inverse_power(self.m[np.ix_(unit, unit)], power) @ a[unit]
        return u

    def errors(self, cluster):
        """``I + r CC'``, with ``r`` from the squares of the residuals and of their cluster sums."""
        same = np.eye(len(self.y))
        if cluster is None:
            return same
        c = dummies(self.frame, cluster) * self.root
        forms = [self.m, self.m @ c @ c.T @ self.m]
        means = np.array([[np.sum(a * b) for a in forms] for b in forms])
        if np.linalg.cond(means) > 1e12:
            return same
        own, common = np.linalg.solve(means, [self.resid @ form @ self.resid for form in forms])
        return same + (common / max(own, common / 100) if common > 0 else 0) * c @ c.T

    def moments(self, cluster=None, power=1.0, rows=None, shocks=True):
        """For each estimate: the sum of squared scores, its scale, and degrees of freedom."""
        a = self.a if rows is None else self.a @ np.transpose(rows)
        each = self.corrected(a, cluster, power).transpose(2, 0, 1)
        w = each.transpose(0, 2, 1) @ self.m @ each
        trace = np.trace(w, axis1=1, axis2=2)
        squares = np.sum((self.resid @ each) ** 2, axis=1)
        common = self.errors(cluster if shocks else None) - np.eye(len(a))
        left, variance = self.m @ each, np.sum(a**2 + a * (common @ a), axis=0)
        shocked = variance / (trace + np.sum(left * (common @ left), axis=(1, 2)))
        scale = np.maximum(np.sum(a**2, axis=0) / trace, shocked)
        return squares, scale, trace**2 / np.sum(w**2, axis=(1, 2))

    def wishart(self, a, cluster):
        """For orthonormal ``a``, the adjusted covariance and its degrees of freedom."""
        u, q = self.corrected(a, cluster, 1.0), a.shape[1]
        u = u @ inverse_power(np.einsum("igs,ij,jgt->st", u, self.m, u, optimize=True), 0.5)
        w = np.einsum("igs,ij,jht->ghst", u, self.m, u, optimize=True)
        total = np.einsum("ghst,ghts->", w, w) + np.sum(np.einsum("ghss->gh", w) ** 2)
        own = np.einsum("ggst->gst", w)
        directions = q * np.sum(own**2) / np.sum(np.einsum("gss->g", own) ** 2)
        scores = np.einsum("i,igs->gs", self.resid, u)
        errors = self.errors(cluster)
        mean = np.einsum("igs,ij,jgt->st", u, self.m @ errors @ self.m, u, optimize=True)
        half = inverse_power(mean, -0.5)
        lift = np.linalg.inv(half) @ inverse_power(half @ a.T @ errors @ a @ half, -0.5)
        values, axes = np.linalg.eigh(lift @ np.linalg.inv(half))
        scores = scores @ (axes * np.maximum(values, 1) @ axes.T)
        return scores.T @ scores, q * (q + 1) / total + directions - 1

    def joint(self, rows, clusters=(None,)):
        """The F statistic, its denominator's degrees of freedom and p-value of ``rows @ b = 0``."""
        a, q = self.a @ np.transpose(rows), len(rows)
        turn = np.linalg.inv(linalg.sqrtm(a.T @ a))
        a, gap = a @ turn, turn @ rows @ self.params
        covs, each = zip(*(self.wishart(a, cluster) for cluster in clusters), strict=True)
        shares = np.array([np.trace(cov) for cov in covs]) / np.trace(sum(covs))
        df = 1 / np.sum(shares / each)
        if len(clusters) == 2:
            cells = np.array([self.resid[i] @ a[i] for i in self.units(list(clusters))])
            both = sum(covs) - cells.T @ cells
            covs += (both,) * bool(np.linalg.eigvalsh(both)[0] > 0)
            df = np.sqrt(df / np.sum(shares**2 / each)) if q > 1 else df
        statistic = min(gap @ np.linalg.solve(cov, gap) for cov in covs) * (df - q + 1) / df / q
        return statistic, df - q + 1, stats.f.sf(statistic, q, df - q + 1)
