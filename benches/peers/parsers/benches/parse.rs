//! Every contender on every shape, under criterion, as `SHAPE/CONTENDER`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};

fn parse(criterion: &mut Criterion) {
    for shape in mcpwire_benches::inputs::shapes() {
        let mut group = criterion.benchmark_group(&shape.name);
        group.throughput(Throughput::Bytes(shape.json.len() as u64));
        for mut contender in parsers::contenders() {
            let name = contender.name;
            if let Some(mut work) = contender.prepare(&shape) {
                group.bench_function(name, |bencher| bencher.iter(&mut work));
            }
        }
        group.finish();
    }
}

criterion_group!(benches, parse);
criterion_main!(benches);
