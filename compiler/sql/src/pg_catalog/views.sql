CREATE VIEW pg_catalog.pg_tables AS
SELECT nspname AS schemaname, relname AS tablename, pg_get_userbyid(relowner) AS tableowner,
    NULL AS tablespace, relhasindex AS hasindexes, relhasrules AS hasrules,
    relhastriggers AS hastriggers, relrowsecurity AS rowsecurity
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind = 'r';

CREATE VIEW pg_catalog.pg_views AS
SELECT nspname AS schemaname, relname AS viewname, pg_get_userbyid(relowner) AS viewowner,
    pg_get_viewdef(c.oid) AS definition
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind = 'v';

CREATE VIEW pg_catalog.pg_indexes AS
SELECT nspname AS schemaname, relname AS tablename, conname AS indexname, NULL AS tablespace,
    pg_get_indexdef(conindid) AS indexdef
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE contype IN ('p', 'u');

CREATE VIEW pg_catalog.pg_user AS
SELECT rolname AS usename, oid AS usesysid, rolcreatedb AS usecreatedb, rolsuper AS usesuper,
    rolreplication AS userepl, rolbypassrls AS usebypassrls, rolpassword AS passwd,
    rolvaliduntil AS valuntil, rolconfig AS useconfig
FROM pg_roles;

CREATE VIEW information_schema.schemata AS
SELECT current_database() AS catalog_name, nspname AS schema_name,
    pg_get_userbyid(nspowner) AS schema_owner, NULL AS default_character_set_catalog,
    NULL AS default_character_set_schema, NULL AS default_character_set_name, NULL AS sql_path
FROM pg_namespace;

CREATE VIEW information_schema.tables AS
SELECT current_database() AS table_catalog, nspname AS table_schema, relname AS table_name,
    CASE relkind WHEN 'r' THEN 'BASE TABLE' ELSE 'VIEW' END AS table_type,
    NULL AS self_referencing_column_name, NULL AS reference_generation,
    NULL AS user_defined_type_catalog, NULL AS user_defined_type_schema,
    NULL AS user_defined_type_name,
    CASE WHEN relkind = 'r' AND nspname <> 'pg_catalog' THEN 'YES' ELSE 'NO' END
        AS is_insertable_into,
    'NO' AS is_typed, NULL AS commit_action
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'v');

CREATE VIEW information_schema.views AS
SELECT current_database() AS table_catalog, schemaname AS table_schema, viewname AS table_name,
    definition AS view_definition, 'NONE' AS check_option, 'NO' AS is_updatable,
    'NO' AS is_insertable_into, 'NO' AS is_trigger_updatable, 'NO' AS is_trigger_deletable,
    'NO' AS is_trigger_insertable_into
FROM pg_views;

CREATE VIEW information_schema.columns AS
SELECT current_database() AS table_catalog, nspname AS table_schema, relname AS table_name,
    attname AS column_name, attnum::integer AS ordinal_position, adbin AS column_default,
    CASE WHEN attnotnull THEN 'NO' ELSE 'YES' END AS is_nullable,
    CASE WHEN attndims > 0 THEN 'ARRAY' ELSE format_type(atttypid, NULL) END AS data_type,
    CASE WHEN typname IN ('bpchar', 'varchar') AND atttypmod > 0 THEN atttypmod - 4 END
        AS character_maximum_length,
    CASE WHEN typname IN ('bpchar', 'varchar') AND atttypmod > 0 THEN 4 * (atttypmod - 4)
        WHEN typname IN ('text', 'varchar') THEN 1073741824 END AS character_octet_length,
    CASE WHEN typname = 'numeric' THEN (atttypmod - 4) / 65536 WHEN typname = 'float4' THEN 24
        WHEN typname = 'float8' THEN 53 WHEN typname IN ('int2', 'int4', 'int8') THEN 8 * typlen END
        AS numeric_precision,
    CASE WHEN typname = 'numeric' THEN 10 WHEN typcategory = 'N' AND typname <> 'oid' THEN 2 END
        AS numeric_precision_radix,
    CASE WHEN typname = 'numeric' THEN (atttypmod - 4) % 65536
        WHEN typname IN ('int2', 'int4', 'int8') THEN 0 END AS numeric_scale,
    CASE WHEN typname = 'date' THEN 0 WHEN typcategory IN ('D', 'T') THEN 6 END
        AS datetime_precision,
    NULL AS interval_type, NULL::integer AS interval_precision, NULL AS character_set_catalog,
    NULL AS character_set_schema, NULL AS character_set_name, NULL AS collation_catalog,
    NULL AS collation_schema, NULL AS collation_name, NULL AS domain_catalog,
    NULL AS domain_schema, NULL AS domain_name, current_database() AS udt_catalog,
    'pg_catalog' AS udt_schema, typname AS udt_name, NULL AS scope_catalog, NULL AS scope_schema,
    NULL AS scope_name, NULL::integer AS maximum_cardinality, attnum::text AS dtd_identifier,
    'NO' AS is_self_referencing, 'NO' AS is_identity, NULL AS identity_generation,
    NULL AS identity_start, NULL AS identity_increment, NULL AS identity_maximum,
    NULL AS identity_minimum, 'NO' AS identity_cycle, 'NEVER' AS is_generated,
    NULL AS generation_expression,
    CASE WHEN relkind = 'r' AND nspname <> 'pg_catalog' THEN 'YES' ELSE 'NO' END AS is_updatable
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE relkind IN ('r', 'v')
ORDER BY nspname, relname, attnum;

CREATE VIEW information_schema.table_constraints AS
SELECT current_database() AS constraint_catalog, nspname AS constraint_schema,
    conname AS constraint_name, current_database() AS table_catalog, nspname AS table_schema,
    relname AS table_name,
    CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' WHEN 'f' THEN 'FOREIGN KEY'
        ELSE 'CHECK' END AS constraint_type,
    'NO' AS is_deferrable, 'NO' AS initially_deferred,
    CASE contype WHEN 'f' THEN 'NO' ELSE 'YES' END AS enforced,
    CASE contype WHEN 'u' THEN 'YES' END AS nulls_distinct
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace;

CREATE VIEW information_schema.check_constraints AS
SELECT current_database() AS constraint_catalog, nspname AS constraint_schema,
    conname AS constraint_name, '(' || conbin || ')' AS check_clause
FROM pg_constraint JOIN pg_namespace n ON n.oid = connamespace
WHERE contype = 'c';

CREATE VIEW information_schema.key_column_usage AS
SELECT current_database() AS constraint_catalog, nspname AS constraint_schema,
    k.conname AS constraint_name, current_database() AS table_catalog, nspname AS table_schema,
    relname AS table_name, attname AS column_name,
    array_position(k.conkey, attnum) AS ordinal_position,
    array_position(referred.conkey, k.confkey[array_position(k.conkey, attnum)])
        AS position_in_unique_constraint
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid
    JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = k.conrelid AND attnum = ANY (k.conkey)
    LEFT JOIN pg_constraint referred
        ON k.contype = 'f' AND referred.conindid = k.conindid AND referred.contype IN ('p', 'u')
WHERE k.contype <> 'c'
ORDER BY nspname, relname, k.conname, ordinal_position;

CREATE VIEW information_schema.constraint_column_usage AS
SELECT current_database() AS table_catalog, n.nspname AS table_schema, relname AS table_name,
    attname AS column_name, current_database() AS constraint_catalog,
    own.nspname AS constraint_schema, conname AS constraint_name
FROM pg_constraint JOIN pg_namespace own ON own.oid = connamespace
    JOIN pg_class c ON c.oid = CASE contype WHEN 'f' THEN confrelid ELSE conrelid END
    JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = c.oid AND attnum = ANY (coalesce(confkey, conkey));

CREATE VIEW information_schema.referential_constraints AS
SELECT current_database() AS constraint_catalog, n.nspname AS constraint_schema,
    k.conname AS constraint_name,
    CASE WHEN referred.conname IS NOT NULL THEN current_database() END AS unique_constraint_catalog,
    other.nspname AS unique_constraint_schema, referred.conname AS unique_constraint_name,
    'NONE' AS match_option, 'NO ACTION' AS update_rule, 'NO ACTION' AS delete_rule
FROM pg_constraint k JOIN pg_namespace n ON n.oid = k.connamespace
    LEFT JOIN pg_constraint referred
        ON referred.conindid = k.conindid AND referred.contype IN ('p', 'u')
    LEFT JOIN pg_namespace other ON other.oid = referred.connamespace
WHERE k.contype = 'f';
