//! Tells build output, dependencies and scratch files by their names.

/// Whether the path is, or is inside, something that a tool can make again.
pub fn is_disposable(path: &str) -> bool {
    let mut is_in_source = false;
    path.split('/').any(|name| {
        is_in_source |= name == "src";
        // Under `src` these are as likely to be modules.
        is_generated(name) || !is_in_source && is_usually_output(name)
    })
}

fn is_usually_output(name: &str) -> bool {
    matches!(
        name,
        "build"
            | "builds"
            | "dist"
            | "out"
            | "output"
            | "target"
            | "obj"
            | "coverage"
            | "cache"
            | "tmp"
            | "temp"
            | "log"
            | "logs"
            | "vendor"
            | "venv"
            | "env"
            | "deps"
            | "generated"
            | "artifacts"
            | "site-packages"
            | "scratch"
    ) || ["build-", "build_", "dist-", "tmp-", "tmp_", "temp_", "venv"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

fn is_generated(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    matches!(
        name,
        "node_modules"
            | "bower_components"
            | "__pycache__"
            | "__pypackages__"
            | "htmlcov"
            | "_build"
            | "_site"
            | "Pods"
            | "DerivedData"
            | "CMakeFiles"
            | "CMakeCache.txt"
            | "zig-cache"
            | "zig-out"
            | "storybook-static"
            | "elm-stuff"
            | "playwright-report"
            | "test-results"
            | "cdk.out"
            | "a.out"
            | "nohup.out"
            | "Thumbs.db"
            | "lcov.info"
    ) || matches!(
        extension,
        "pyc"
            | "pyo"
            | "a"
            | "so"
            | "whl"
            | "py[co]"
            | "py[cod]"
            | "o"
            | "obj"
            | "class"
            | "log"
            | "tmp"
            | "temp"
            | "bak"
            | "orig"
            | "rej"
            | "swp"
            | "swo"
            | "pid"
            | "aux"
            | "gcda"
            | "gcno"
            | "profraw"
            | "tsbuildinfo"
            | "egg-info"
            | "DS_Store"
            | "cache"
    ) || name.starts_with('.')
        && matches!(
            extension,
            "next"
                | "nuxt"
                | "output"
                | "turbo"
                | "vite"
                | "astro"
                | "angular"
                | "expo"
                | "docusaurus"
                | "svelte-kit"
                | "venv"
                | "tox"
                | "nox"
                | "eggs"
                | "hypothesis"
                | "ipynb_checkpoints"
                | "coverage"
                | "nyc_output"
                | "gradle"
                | "build"
                | "terraform"
                | "serverless"
                | "dart_tool"
                | "stack-work"
                | "pnpm-store"
                | "swc"
        )
        || name.starts_with('.') && name.ends_with("cache")
        || name.ends_with('~')
        || ["cmake-build-", "bazel-"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
}
