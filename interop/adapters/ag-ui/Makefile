OUT ?= $(abspath ../../../target/adapters/ag-ui)

$(OUT)/adapter: src/main.rs Cargo.lock
	cargo fmt --check
	cargo clippy --quiet --locked --release --target-dir $(OUT) -- -D warnings
	cargo build --quiet --locked --release --target-dir $(OUT)
	cp $(OUT)/release/adapter $@
