//! WGSL templates, and their expansion.

use std::sync::LazyLock;

use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;

/// The WGSL text of a kernel family.
///
/// It defines `fn run(group: u32, thread: u32)`, and reaches its operands through the accessors that
/// `shaders/prelude.wgsl` declares. It is a [minijinja] template in which a line that starts with `#` is a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    /// The family's name, for error messages.
    pub name: &'static str,
    /// The template.
    pub source: &'static str,
}

/// The text that every shader gets, and that which any may `#include`.
const SHARED: [(&str, &str); 5] = [
    ("prelude.wgsl", include_str!("../../shaders/prelude.wgsl")),
    ("dropout.wgsl", include_str!("../../shaders/dropout.wgsl")),
    ("reduce.wgsl", include_str!("../../shaders/reduce.wgsl")),
    ("product_load.wgsl", include_str!("../../shaders/product_load.wgsl")),
    ("product_store.wgsl", include_str!("../../shaders/product_store.wgsl")),
];

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    let syntax = SyntaxConfig::builder().line_statement_prefix("#").keep_trailing_newline(true).build();
    templates.set_syntax(syntax.expect("the delimiters are distinct"));
    for (name, source) in SHARED {
        templates.add_template(name, source).unwrap_or_else(|error| panic!("{name} is no valid template: {error}"));
    }
    templates
});

impl Shader {
    /// Expands the prelude and this template into a whole WGSL module.
    pub fn expand(&self, context: &serde_json::Value) -> crate::Result<String> {
        let prelude = TEMPLATES.get_template("prelude.wgsl").and_then(|prelude| prelude.render(Serde(context)));
        let body = TEMPLATES.render_named_str(self.name, self.source, Serde(context));
        prelude
            .and_then(|prelude| Ok(prelude + &body?))
            .map_err(|error| crate::Error::Device(format!("the shader {} cannot be expanded: {error:#}", self.name)))
    }
}
