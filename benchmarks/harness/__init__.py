"""The machinery that measures a kernel on a framework, whichever the suite and the device.

A `Runner` takes each `Case` through each `Framework`. For every port it starts a `Process`, in which `measure`
compiles, validates and times it. The outcome is a `Measurement`, and a run's measurements are its `Results`.
"""
