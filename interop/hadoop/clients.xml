<!-- Hadoop's client programs: the yarn command, MapReduce and distributed shell. -Ptez adds Tez. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>schedgate</groupId>
  <artifactId>hadoop-clients</artifactId>
  <version>1</version>
  <properties>
    <hadoop.version>3.4.2</hadoop.version>
  </properties>
  <dependencies>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>${hadoop.version}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-yarn-client</artifactId><version>${hadoop.version}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-yarn-applications-distributedshell</artifactId><version>${hadoop.version}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-app</artifactId><version>${hadoop.version}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-jobclient</artifactId><version>${hadoop.version}</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-examples</artifactId><version>${hadoop.version}</version></dependency>
  </dependencies>
  <profiles>
    <profile>
      <id>tez</id>
      <dependencies>
        <dependency><groupId>org.apache.tez</groupId><artifactId>tez-dag</artifactId><version>0.10.5</version></dependency>
        <dependency><groupId>org.apache.tez</groupId><artifactId>tez-examples</artifactId><version>0.10.5</version></dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
