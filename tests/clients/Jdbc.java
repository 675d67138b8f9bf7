import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** The JDBC driver, in the time zone that Java is started with. */
public class Jdbc {
    public static void main(String[] arguments) throws Exception {
        Map<String, String> given = System.getenv();
        String url = "jdbc:postgresql://%s:%s/%s"
            .formatted(given.get("PGHOST"), given.get("PGPORT"), given.get("PGDATABASE"));
        try (Connection connection =
                DriverManager.getConnection(url, given.get("PGUSER"), given.get("PGPASSWORD"))) {
            metadata(connection.getMetaData());
            parameters(connection);
            times(connection);
            transactions(connection);
        }
    }

    static void metadata(DatabaseMetaData data) throws SQLException {
        expectRows("[books TABLE]", data.getTables(null, "public", "bo%", new String[] {"TABLE"}),
            "TABLE_NAME", "TABLE_TYPE");
        expectRows("[id int4 10 NO, title varchar 40 NO, price numeric 6 YES, published date 13 YES, "
                + "tags _text 2147483647 YES]",
            data.getColumns(null, "public", "books", "%"),
            "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE");
        expectRows("[id 1 books_pkey]", data.getPrimaryKeys(null, "public", "books"),
            "COLUMN_NAME", "KEY_SEQ", "PK_NAME");
        expectRows("[books_pkey id A, books_title_key title A]",
            data.getIndexInfo(null, "public", "books", false, true),
            "INDEX_NAME", "COLUMN_NAME", "ASC_OR_DESC");
        expectRows("[]", data.getImportedKeys(null, "public", "books"));
        expectRows("[information_schema, pg_catalog, public]", data.getSchemas(), "TABLE_SCHEM");
        expectRows("[]", data.getProcedures(null, "public", "%"));
        expectRows("[]", data.getFunctions(null, "public", "%"));
        expectRows("[]", data.getUDTs(null, "public", "%", new int[] {Types.DISTINCT}));
        expect(true, rows(data.getCatalogs(), "TABLE_CAT").contains(System.getenv("PGDATABASE")));
        expect(true, rows(data.getTypeInfo(), "TYPE_NAME", "DATA_TYPE").contains("int4 4"));
        expect(true, data.getSQLKeywords().contains("ilike"));
        expect(63, data.getMaxTableNameLength());
    }

    /** From the fifth run on, the driver names the statement and takes binary values. */
    static void parameters(Connection connection) throws SQLException {
        String sql = "SELECT id, price, published FROM books WHERE title = ? AND price > ? AND id = ANY(?)";
        try (PreparedStatement query = connection.prepareStatement(sql)) {
            for (int run = 0; run < 8; run++) {
                query.setString(1, "Dune");
                query.setBigDecimal(2, new BigDecimal("9.49"));
                query.setArray(3, connection.createArrayOf("int4", new Integer[] {1, 2}));
                expectRows("[1 9.50 1965-08-01]", query.executeQuery(), "id", "price", "published");
            }
            ResultSetMetaData columns = query.getMetaData();
            expect("numeric 6 2",
                columns.getColumnTypeName(2) + " " + columns.getPrecision(2) + " " + columns.getScale(2));
        }
    }

    static void times(Connection connection) throws SQLException {
        Timestamp local = Timestamp.valueOf("2024-07-01 23:30:00");
        String sql = "SELECT ?::timestamptz, ?::timestamp, timestamptz '2024-07-01 23:30', ?::timestamptz::date";
        try (PreparedStatement query = connection.prepareStatement(sql)) {
            for (int run = 0; run < 8; run++) {
                for (int index = 1; index <= 3; index++) query.setTimestamp(index, local);
                ResultSet row = query.executeQuery();
                row.next();
                for (int index = 1; index <= 3; index++) expect(local, row.getTimestamp(index));
                expect(LocalDate.of(2024, 7, 1), row.getObject(4, LocalDate.class));
            }
        }
    }

    static void transactions(Connection connection) throws SQLException {
        connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        expect(Connection.TRANSACTION_REPEATABLE_READ, connection.getTransactionIsolation());
        expect("public", connection.getSchema());
        expect(true, connection.isValid(5));
        connection.setAutoCommit(false);
        PreparedStatement insert = connection.prepareStatement("INSERT INTO books (id, title) VALUES (?, ?)");
        for (int id = 10; id < 60; id++) {
            insert.setInt(1, id);
            insert.setString(2, "volume " + id);
            insert.addBatch();
        }
        expect(50, Arrays.stream(insert.executeBatch()).sum());
        Savepoint filled = connection.setSavepoint();
        Statement statement = connection.createStatement();
        expect(53, statement.executeUpdate("DELETE FROM books"));
        connection.rollback(filled);
        statement.setFetchSize(7);
        expect(53, rows(statement.executeQuery("SELECT id FROM books"), "id").size());
        connection.rollback();
        expectRows("[3]", statement.executeQuery("SELECT count(*) FROM books"), "count");
    }

    static List<String> rows(ResultSet result, String... columns) throws SQLException {
        List<String> rows = new ArrayList<>();
        while (result.next()) {
            StringJoiner row = new StringJoiner(" ");
            for (String column : columns) row.add(result.getString(column));
            rows.add(row.toString());
        }
        return rows;
    }

    static void expectRows(String wanted, ResultSet result, String... columns) throws SQLException {
        expect(wanted, rows(result, columns).toString());
    }

    static void expect(Object wanted, Object found) {
        if (!wanted.equals(found)) throw new AssertionError("wanted " + wanted + ", found " + found);
    }
}
