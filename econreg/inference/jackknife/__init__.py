"""Standard errors corrected for leverage: the jackknife, HC2, HC3, CR2 and CR3.

Notation, for the whole folder. ``Q`` is an orthonormal basis of the regressors net of the absorbed
effects, ``P`` the projection on the effects' dummies, and ``H = QQ' + P`` the hat matrix. An
estimate is ``a'y`` with ``a = Qc``, for a *contrast* ``c``. A *unit* ``g`` is a row or a cluster,
and ``e`` holds the residuals. With ``M = I - H``,

    u_g = M_gg^-power a_g,    V = sum_g (u_g'e_g)^2,    W_gh = u_g' M_gh u_h.

For the power 1, ``u_g'e_g`` is the change in the estimate from deleting ``g``, and ``V`` is HC3 or
CR3 (MacKinnon and White 1985). The power 1/2 gives HC2 and CR2. Under independent normal errors of
variance 1, ``V`` has the mean ``tr W`` and the variance ``2 tr W^2``. So the default multiplies
``V`` by ``a'a / tr W``, and refers t ratios to ``(tr W)^2 / tr W^2`` degrees of freedom (Bell and
McCaffrey 2002; Hansen 2025). With clusters, `common_shocks` may raise that scale.

`correction` computes these from the units that `leverage` supplies, and `strategy` says which
approximations they may make.
"""
