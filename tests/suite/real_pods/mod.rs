//! The chart under a real kubelet and kube-proxy. `scripts/real-pods` runs these.

mod generated_password;
mod on_a_node;
mod selector_change;
mod throwaway;
mod workload;
