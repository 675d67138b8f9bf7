//! The frames that carry rows from one node to another.

use shardlift::{Error, SqlState};
use shardlift_net::codec;
use shardlift_node::Parcel;

use super::{Findings, damage};
use crate::support;

/// Has enough rows for each coding.
const ROWS: &str = "SELECT n, nullif(n % 7, 0)::bigint, n * 1000000.5, n * 100000000000000000000.5,
    n / 4.0, n % 2 = 0, 'kind ' || nullif(n % 3, 0), 'é' || n FROM generate_series(1, 300) n";

pub fn damaged(findings: &mut Findings) {
    let batch = support::open(1).connect().query(ROWS).unwrap().next().unwrap().unwrap();
    let mut parcel = Parcel::encode(&batch).unwrap();
    let good = [codec::encode(&parcel).unwrap(), parcel.body().unwrap().to_vec()];
    let receive = |[head, body]: [Vec<u8>; 2]| {
        let parcel = codec::decode::<Parcel>(&head).ok().and_then(|mut parcel| {
            *parcel.body()? = body.into();
            parcel.is_plausible().then_some(parcel)
        });
        parcel.ok_or_else(|| Error::new(SqlState::PROTOCOL_VIOLATION, ""))?.open(batch.schema_ref())
    };
    assert_eq!(receive(good.clone()).as_ref(), Ok(&batch));
    while let Some(mut dice) = findings.next() {
        let (mut parts, damaged) = (good.clone(), dice.pick(&[0, 0, 1]));
        parts[damaged] = damage(&parts[damaged], &mut dice);
        let outcome = receive(parts);
        findings.judge("a parcel", &outcome);
        for array in outcome.iter().flat_map(|batch| batch.columns()) {
            array.to_data().validate_full().unwrap_or_else(|fault| findings.add(fault));
        }
    }
}
