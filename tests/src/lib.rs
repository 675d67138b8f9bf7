//! SQL, plan, cluster and fault tests.
