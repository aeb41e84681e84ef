//! An `ApplicationSet` or a `ResourceSet`. Neither is expanded, but a change to what it names must not go unsaid.

use std::path::Path;

use serde_json::Value;

use super::application::fixed_folder;
use super::context::Context;
use crate::check::render::failure::Failure;
use crate::check::render::job::Rendered;
use crate::check::values::scalars;

pub fn refuse(context: &mut Context, object: &Rendered) -> Failure {
    let tree = context.sources.tree;
    for path in paths(&object.value["spec"]) {
        let path = path.strip_prefix('$').and_then(|path| path.split_once('/')).map_or(&*path, |(_, path)| path);
        let as_folder = format!("{path}/");
        let fixed = tree.resolve(Path::new(""), fixed_folder(&as_folder).trim_start_matches('/'));
        context.folders.extend(fixed.ok().filter(|fixed| !fixed.as_os_str().is_empty()));
    }
    Failure::Unknown("only a cluster can run its generators".to_owned())
}

fn paths(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(paths).collect(),
        Value::Object(members) => {
            let of_member = |(key, value): (&String, _)| {
                if key == "path" || key == "valueFiles" { scalars(value) } else { paths(value) }
            };
            members.iter().flat_map(of_member).collect()
        }
        _ => Vec::new(),
    }
}
