//! The format of the files in `tests/data/rule-examples`, and what an example becomes once it has been run.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::support::{repository, yaml_documents};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Example<Input> {
    pub rule: String,
    /// What happens in the example, in Markdown.
    story: String,
    /// What a user should do about a finding of the rule, in Markdown.
    advice: String,
    pub input: Input,
}

/// An example, with what the program has said about it.
pub struct Section {
    pub rule: String,
    pub story: String,
    pub output: String,
    pub advice: String,
}

impl<Input: DeserializeOwned> Example<Input> {
    pub fn load(file: &str) -> Vec<Self> {
        let path = repository("tests/data/rule-examples").join(file);
        yaml_documents(&std::fs::read_to_string(path).unwrap())
    }

    pub fn with_output(self, output: String) -> Section {
        Section {
            rule: self.rule,
            story: self.story.trim().to_owned(),
            output,
            advice: self.advice.trim().to_owned(),
        }
    }
}
