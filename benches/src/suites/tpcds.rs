//! TPC-DS's tables, from the `tpcdsgen` crate, which has no queries. The user brings those.

use std::path::PathBuf;

use anyhow::Result;
use tpcdsgen::config::{Session, SessionBuilder};
use tpcdsgen_arrow::*;

use super::data::{self, Batches};
use super::{Scale, folder};
use crate::cache::Cache;
use crate::workload::{Distribution, Workload};

#[derive(clap::Args)]
#[group(id = "tpcds")]
pub struct Args {
    /// A folder with one query in each .sql file
    pub queries: PathBuf,
    #[command(flatten)]
    pub size: Scale,
}

/// A table's name, its distribution key unless it is replicated, and its generator.
type Definition = (&'static str, Option<&'static str>, fn(Session) -> Batches);

macro_rules! generate {
    ($arrow:ident) => {
        |session| Box::new($arrow::new(session))
    };
}

const TABLES: [Definition; 24] = [
    ("call_center", None, generate!(CallCenterArrow)),
    ("catalog_page", None, generate!(CatalogPageArrow)),
    ("catalog_returns", Some("cr_item_sk"), generate!(CatalogReturnsArrow)),
    ("catalog_sales", Some("cs_item_sk"), generate!(CatalogSalesArrow)),
    ("customer", Some("c_customer_sk"), generate!(CustomerArrow)),
    ("customer_address", Some("ca_address_sk"), generate!(CustomerAddressArrow)),
    ("customer_demographics", Some("cd_demo_sk"), generate!(CustomerDemographicsArrow)),
    ("date_dim", None, generate!(DateDimArrow)),
    ("household_demographics", None, generate!(HouseholdDemographicsArrow)),
    ("income_band", None, generate!(IncomeBandArrow)),
    ("inventory", Some("inv_item_sk"), generate!(InventoryArrow)),
    ("item", Some("i_item_sk"), generate!(ItemArrow)),
    ("promotion", None, generate!(PromotionArrow)),
    ("reason", None, generate!(ReasonArrow)),
    ("ship_mode", None, generate!(ShipModeArrow)),
    ("store", None, generate!(StoreArrow)),
    ("store_returns", Some("sr_item_sk"), generate!(StoreReturnsArrow)),
    ("store_sales", Some("ss_item_sk"), generate!(StoreSalesArrow)),
    ("time_dim", None, generate!(TimeDimArrow)),
    ("warehouse", None, generate!(WarehouseArrow)),
    ("web_page", None, generate!(WebPageArrow)),
    ("web_returns", Some("wr_item_sk"), generate!(WebReturnsArrow)),
    ("web_sales", Some("ws_item_sk"), generate!(WebSalesArrow)),
    ("web_site", None, generate!(WebSiteArrow)),
];

pub fn workload(args: &Args, cache: &Cache) -> Result<Workload> {
    let (queries, scale) = (folder::queries(&args.queries)?, args.size.scale);
    let name = format!("tpcds-{scale}");
    let placed = TABLES.iter().map(|&(table, key, _)| (table, Distribution::by(key)));
    let tables = data::tables(&name, "tpcdsgen 4, edition 1", placed, cache, |index| {
        Ok(TABLES[index].2(SessionBuilder::new().with_scale_factor(scale).build()?))
    })?;
    Ok(Workload { name, tables, queries })
}
