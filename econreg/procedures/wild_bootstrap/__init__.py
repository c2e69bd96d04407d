"""The restricted wild cluster bootstrap, without refitting.

Notation, for the whole folder. Rows are multiplied by the roots of their weights. ``H`` is the hat
matrix, absorbed effects included, ``M = I - H``, and ``e`` holds the residuals. The estimate is a
multiple of ``q'y``, for a vector ``q`` of length 1, and ``e`` is scaled so that the CR0 variance
``sum_g (q_g'e_g)^2`` is 1. If a null hypothesis has the CR0 t ratio ``t``, the regression that
imposes it has the hat matrix ``H - qq'`` and the residuals ``e + t q``.

A draw multiplies the errors ``u_g`` of each cluster by a random ``v_g``. For WCR11 they are those
restricted residuals. For WCR31 they are what the restricted fit to all the other clusters leaves of
cluster g, ``(M_gg + q_g q_g')^-1 (e_g + t q_g)`` (MacKinnon, Nielsen and Webb 2023). The refit has

    the estimate    sum_g v_g q_g'u_g,
    the scores      v_h q_h'u_h - sum_g v_g q_h' H_hg u_g,    for each cluster h,

and its t ratio is the estimate over the length of the scores. All of these are linear in ``t``, so
one set of draws tests every null value (Roodman, MacKinnon, Nielsen and Webb 2019).

A ridge is least squares with pseudo-rows, so the same formulas hold with its hat matrix.
"""
