//! Recognises the common forms of CEL transition rules. It evaluates nothing, and guesses at no other form.

use crate::model::constraint::{Added, Changed, Omitted};

/// What a rule demands of `self`, or of its property `field`.
#[derive(Debug, PartialEq, Eq)]
pub struct Transition {
    pub field: Option<String>,
    pub added: Added,
    pub omitted: Omitted,
    pub changed: Changed,
}

/// One side of an `||`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    WasAbsent,
    WasEmpty,
    IsAbsent,
    IsPresent,
    SamePresence,
    Same,
}

pub fn recognise(rule: &str) -> Option<Transition> {
    // Spaces can go only because the one string that these forms hold is the empty one.
    let rule = rule.replace("''", "ε").replace("\"\"", "ε").replace(char::is_whitespace, "");
    let name_at =
        |rest: &'_ str| rest.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect::<String>();
    let field =
        rule.split_once("oldSelf.").filter(|(_, rest)| !rest.starts_with("size()")).map(|(_, rest)| name_at(rest));
    let (new, old) = match &field {
        Some(field) => (format!("self.{field}"), format!("oldSelf.{field}")),
        None => ("self".to_owned(), "oldSelf".to_owned()),
    };
    let rule = rule.replace(&old, "β").replace(&new, "α");
    let terms = |rule: &str| rule.split("||").map(|text| term(text).or_else(|| term(unwrap(text)?))).collect();
    let mut terms: Vec<Term> = Option::or_else(terms(&rule), || terms(unwrap(&rule)?))?;
    terms.sort_unstable();

    // A rule on the value itself runs only when both objects have it. One on the parent fails on a missing property.
    let (added, omitted) = match (field.is_some(), &terms[..]) {
        (false, [Term::Same]) | (true, [Term::WasAbsent, Term::IsAbsent, Term::Same]) => {
            (Added::Accepted, Omitted::Accepted)
        }
        (false, [Term::WasEmpty, Term::Same]) => (Added::AcceptedOverEmpty, Omitted::Accepted),
        (true, [Term::Same | Term::SamePresence] | [Term::WasAbsent, Term::Same | Term::IsPresent]) => {
            (Added::Accepted, Omitted::RefusedInParent)
        }
        (true, [Term::WasEmpty, Term::Same] | [Term::WasAbsent, Term::WasEmpty, Term::Same]) => {
            (Added::AcceptedOverEmpty, Omitted::RefusedInParent)
        }
        _ => return None,
    };
    let changed = if terms.contains(&Term::Same) { Changed::Refused } else { Changed::Accepted };
    Some(Transition { field: field.as_deref().map(unescape), added, omitted, changed })
}

/// `α` is the new value, `β` the old one and `ε` the empty string.
fn term(text: &str) -> Option<Term> {
    Some(match text {
        "α==β" | "β==α" | "has(α)&&α==β" | "has(α)&&β==α" => Term::Same,
        "!has(β)" => Term::WasAbsent,
        "!has(α)" => Term::IsAbsent,
        "has(α)" => Term::IsPresent,
        "has(α)==has(β)" | "has(β)==has(α)" => Term::SamePresence,
        "β==ε" | "ε==β" | "β.size()==0" | "size(β)==0" => Term::WasEmpty,
        _ => return None,
    })
}

fn unwrap(text: &str) -> Option<&str> {
    text.strip_prefix('(')?.strip_suffix(')')
}

/// Kubernetes escapes the property names that are no CEL identifiers, and CEL's keywords.
fn unescape(name: &str) -> String {
    let mut parts = name.split("__");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    while let Some(escape) = parts.next() {
        plain.push_str(match escape {
            "underscores" => "__",
            "dot" => ".",
            "dash" => "-",
            "slash" => "/",
            keyword => keyword,
        });
        plain.push_str(parts.next().unwrap_or_default());
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(rule: &str) -> (Option<String>, Added, Omitted, Changed) {
        let found = recognise(rule).unwrap_or_else(|| panic!("{rule} is not recognised"));
        (found.field, found.added, found.omitted, found.changed)
    }

    #[test]
    fn knows_the_common_forms() {
        assert_eq!(form("oldSelf ==\n self"), (None, Added::Accepted, Omitted::Accepted, Changed::Refused));
        for rule in ["self == oldSelf || oldSelf == ''", "(oldSelf.size() == 0) || (self == oldSelf)"] {
            assert_eq!(form(rule), (None, Added::AcceptedOverEmpty, Omitted::Accepted, Changed::Refused));
        }
        let on = |field: &str, changed| (Some(field.to_owned()), Added::Accepted, Omitted::RefusedInParent, changed);
        assert_eq!(form("!has(oldSelf.size) || has(self.size)"), on("size", Changed::Accepted));
        assert_eq!(form("(self.a__dash__b == oldSelf.a__dash__b)"), on("a-b", Changed::Refused));
        assert_eq!(form("self.__namespace__ == oldSelf.__namespace__"), on("namespace", Changed::Refused));
    }

    #[test]
    fn guesses_at_no_other() {
        for rule in [
            "self >= oldSelf",
            "oldSelf == ' ' || self == oldSelf",
            "self == oldSelf || self == 'auto'",
            "!has(oldSelf.a) || has(self.ab)",
            "!has(oldSelf.a) || has(self.b)",
            "self.a.b == oldSelf.a.b",
            "self.size() == oldSelf.size()",
            "!(self == oldSelf)",
            "!has(oldSelf.a) || has(self.a) || self.force",
            "",
        ] {
            assert_eq!(recognise(rule), None, "{rule}");
        }
    }
}
