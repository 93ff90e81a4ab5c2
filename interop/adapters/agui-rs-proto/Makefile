OUT ?= $(abspath ../../../target/adapters/agui-rs-proto)

$(OUT)/adapter: src/main.rs Cargo.lock
	cargo fmt --check
	cargo clippy --quiet --locked --release --target-dir $(OUT) -- -D warnings
	cargo build --quiet --locked --release --target-dir $(OUT)
	cp $(OUT)/release/adapter $@
