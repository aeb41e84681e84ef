//! What `scripts/bench` runs. Each part prints a Markdown table.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

mod commands;
mod cpu;
mod growth;
mod measure;
mod memory;
mod overload;
mod prune;
mod rehearsal;
mod trash;
mod write;

/// The program's own, so that the floor has the same stack.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if let [role, port, certificate, key] = &arguments[..]
        && role == "--floor"
    {
        cpu::serve_floor(port.parse().unwrap(), &[certificate.into(), key.into()]);
    }
    let parts: [(&str, fn()); 13] = [
        ("cpu", cpu::run),
        ("write", write::run),
        ("prune", prune::run),
        ("trash", trash::run),
        ("growth", growth::run),
        ("watch", memory::watch),
        ("claims", memory::claims),
        ("overload", overload::run),
        ("soak", memory::soak),
        ("check", commands::check),
        ("render", commands::render),
        ("rehearse", rehearsal::rehearse),
        ("scan", commands::scan),
    ];
    // `cargo test --all-targets` runs this too, without the flag.
    let (flags, wanted): (Vec<_>, Vec<_>) = arguments
        .iter()
        .map(String::as_str)
        .partition(|argument| argument.starts_with("--"));
    assert!(
        wanted
            .iter()
            .all(|name| parts.iter().any(|(part, _)| part == name)),
        "no such part: {wanted:?}"
    );
    for (name, run) in parts {
        if flags.contains(&"--bench") && (wanted.is_empty() || wanted.contains(&name)) {
            println!("\n## {name}\n");
            run();
        }
    }
}
