//! Compiles the device plugin API, with no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/sgx/plugin.proto");
    Ok(tonic_prost_build::configure()
        .compile_fds(protox::compile(["plugin.proto"], ["src/sgx"])?)?)
}
