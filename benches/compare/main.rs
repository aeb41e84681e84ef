//! The benchmarks that `scripts/bench` runs. Each prints Markdown tables for `docs/performance.md`.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;

mod chart;
mod commands;
mod cpu;
mod growth;
mod measure;
mod memory;
mod overload;
mod prune;
mod rendering;
mod samples;
mod secrets;
mod stuck;
mod trash;
mod write;

/// This is the program's own allocator, so that reviews take the same time in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BENCHMARKS: [(&str, fn()); 16] = [
    ("cpu", cpu::run),
    ("write", write::run),
    ("prune", prune::run),
    ("trash", trash::run),
    ("secrets", secrets::run),
    ("growth", growth::run),
    ("watch", memory::watch),
    ("claims", memory::claims),
    ("overload", overload::run),
    ("soak", memory::soak),
    ("check", commands::check),
    ("render", rendering::render),
    ("rehearse", rendering::rehearse),
    ("scan", commands::scan),
    ("stuck", stuck::stuck),
    ("mend", stuck::mend),
];

fn main() {
    // `cargo test --all-targets` runs this program too, without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let mut wanted: Vec<String> = std::env::args().skip(1).collect();
    wanted.retain(|argument| !argument.starts_with("--"));
    for name in &wanted {
        let exists = BENCHMARKS.iter().any(|(known, _)| known == name);
        assert!(exists, "no such benchmark: {name}");
    }
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            run();
        }
    }
}
