use mcpwire::resource;

#[resource("notes://{id}")]
fn variable_without_parameter() {}

#[resource("notes://all")]
fn parameter_without_variable(id: u32) {}

#[resource("notes://all{?page}")]
fn required_query(page: u32) {}

fn main() {}
