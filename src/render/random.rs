//! Takes out what a chart makes at random or from the clock, which shows when it is rendered twice.

use std::collections::HashMap;
use std::sync::Arc;

use super::job::Output;
use super::object::Object;

/// Like a Flux variable, it counts as a value that nobody here knows.
pub const RANDOM: &str = "${RANDOM}";

/// The objects that have the same name in both renders, with [`RANDOM`] wherever they differ.
pub fn masked(first: &Output, second: &Output) -> Output {
    let again: HashMap<_, _> = second
        .objects
        .iter()
        .map(|object| (&object.identity, &object.value))
        .collect();
    let mask = |object: &Arc<Object>| {
        let mut masked = object.clone();
        for difference in json_patch::diff(&object.value, again.get(&object.identity)?).iter() {
            if let Some(random) = Arc::make_mut(&mut masked)
                .value
                .pointer_mut(difference.path().as_str())
            {
                *random = RANDOM.into();
            }
        }
        Some(masked)
    };
    Output {
        objects: first.objects.iter().filter_map(mask).collect(),
        ..first.clone()
    }
}
