//! Trains and runs the traffic forecasters ASTGCN and GMAN on any GPU.
