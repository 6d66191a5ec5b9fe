"""The sampled Newton method: exact gradients, and curvature from a sample of the terms.

`descent` is the iteration. It asks an `oracle` for values and curvature, of which there is one for
the user's own functions and one for linear models. All vectors here are flat and float64.

References
----------
Nocedal and Wright (2006), Numerical Optimization, chapters 3, 7 and 16.
Byrd, Chin, Neveitt and Nocedal (2011), On the use of stochastic Hessian information in
optimization methods for machine learning.
"""
