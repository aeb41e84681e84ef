//! Reads and writes objects as the types of `k8s-openapi`, for the commands.
