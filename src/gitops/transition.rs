// TRANSITION: this whole file goes once nothing uses it.
#![allow(non_upper_case_globals)]
use super::{ApplyMethod, SyncPolicy, UpdateStrategy, flux};
use serde_json::Value;
impl UpdateStrategy {
    pub const Forced: Self = Self::RecreateIfRefused;
    pub const Anew: Self = Self::AlwaysRecreate;
    pub const Beside: Self = Self::CreateAnother;
}
impl SyncPolicy {
    pub fn update(&self, object: &Value) -> UpdateStrategy {
        self.update_strategy(object)
    }
    pub fn method(&self, object: &Value) -> ApplyMethod {
        self.apply_method(object)
    }
}
impl flux::Reference {
    pub fn within(&self, namespace: &str) -> Self {
        self.with_default_namespace(namespace)
    }
}

pub fn is_forced(values: &[crate::object::Json<'_>]) -> bool {
    values
        .iter()
        .any(|value| value.string().eq_ignore_ascii_case("enabled"))
}
